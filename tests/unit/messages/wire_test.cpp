#define CAF_SUITE wire
#include "messages/wire.hpp"

#include <caf/binary_deserializer.hpp>
#include <caf/binary_serializer.hpp>

#include "runtime/monitoring/report.hpp"
#include "tests/support/test.hpp"

using namespace windlass;

namespace {

template <class T>
std::vector<char> serialize_message(T message) {
  std::vector<char> bytes;
  caf::binary_serializer sink{nullptr, bytes};
  CAF_REQUIRE(!msg::inspect(sink, message));
  return bytes;
}

template <class T>
bool try_deserialize(const std::vector<char>& bytes, T& message) {
  caf::binary_deserializer source{nullptr, bytes};
  return !msg::inspect(source, message) && source.remaining() == 0;
}

/// Serializes and deserializes `message`. Also checks that every proper prefix of its bytes is rejected.
template <class T>
T round_trip_message(const T& message) {
  auto bytes = serialize_message(message);
  T received;
  CAF_REQUIRE(try_deserialize(bytes, received));
  std::size_t accepted_prefix_count = 0;
  while (!bytes.empty()) {
    bytes.pop_back();
    T truncated;
    accepted_prefix_count += try_deserialize(bytes, truncated) ? 1U : 0U;
  }
  CAF_CHECK_EQUAL(accepted_prefix_count, 0U);
  return received;
}

buffer make_buffer(std::string_view text) {
  buffer bytes;
  bytes.append(text);
  return bytes;
}

using string_list = std::vector<std::string>;
const digest first_hash = compute_sha256("one");
const digest second_hash = compute_sha256("two");

}  // namespace

CAF_TEST(a decode job is unchanged by serialization) {
  const model::block_metadata sent_metadata{
      .position = {7, first_hash},
      .previous_id = second_hash,
      .slot = 8,
      .producer = name{9},
      .node_head = 10,
      .node_irreversible = 6,
      .fork = model::fork_cause::reset,
      .chunk = model::snapshot_chunk{
          .deltas_bytes = 1, .progress = 2, .preceding_event_count = 3, .first_row_index = 4, .is_last = true}};
  const model::publish_policy policy{.contracts = {"a"},
                                     .include = {{{"b"}, {"c"}, {"d"}, {"e"}, {"f"}}},
                                     .exclude = {{{"g"}}},
                                     .includes_notifications = false,
                                     .native_tables = string_list{"h"},
                                     .includes_block_events = true,
                                     .format = model::stream_format::msgpack};
  const model::known_abi guessed_abi{.hash = first_hash,
                                     .guessed_through_block = 5,
                                     .guessed_hash = second_hash,
                                     .is_unknown = true,
                                     .is_unverified = true};
  const model::decode_job sent{
      .batch = std::make_shared<model::batch>(
          model::batch{4, {{sent_metadata, make_buffer("traces"), make_buffer("deltas")}, {}}}),
      .settings =
          model::decoder_settings{
              .chain_id = first_hash, .handshake = "handshake", .policy = policy, .fails_on_unknown_abi = true},
      .observed = {.is_complete = true, .edits = {{name{1}, guessed_abi}}},
      .fetched = {.is_complete = false, .edits = {{name{2}, std::nullopt}}},
      .abis = {std::make_shared<model::abi_blob>(model::abi_blob{second_hash, "packed"})}};

  const auto [epoch, job] = round_trip_message(msg::decode_request{3, sent});
  CAF_CHECK(epoch == 3 && job.batch->seq == 4 && job.batch->blocks.size() == 2);
  const auto& block = job.batch->blocks.at(0);
  const auto& metadata = block.metadata;
  CAF_CHECK(block.traces.view() == "traces" && block.deltas.view() == "deltas");
  CAF_CHECK(metadata.position.num == 7 && metadata.position.id == first_hash && metadata.previous_id == second_hash &&
            metadata.slot == 8U && metadata.producer == name{9});
  CAF_CHECK(metadata.node_head == 10 && metadata.node_irreversible == 6 && metadata.fork == model::fork_cause::reset);
  const auto chunk = metadata.chunk.value_or(model::snapshot_chunk{});
  CAF_CHECK(chunk.deltas_bytes == 1 && chunk.progress == 2 && chunk.preceding_event_count == 3 &&
            chunk.first_row_index == 4 && chunk.is_last);
  CAF_CHECK(!job.batch->blocks.at(1).metadata.chunk && !job.batch->blocks.at(1).metadata.slot);
  const auto settings = job.settings.value_or(model::decoder_settings{});
  CAF_CHECK(settings.chain_id == first_hash && settings.handshake == "handshake" && settings.fails_on_unknown_abi);
  CAF_CHECK_EQUAL(settings.policy.to_canonical_string(), policy.to_canonical_string());
  CAF_CHECK(settings.policy.format == model::stream_format::msgpack);
  CAF_CHECK(job.observed.is_complete && job.observed.edits == sent.observed.edits);
  CAF_CHECK(!job.fetched.is_complete && job.fetched.edits == sent.fetched.edits);
  CAF_CHECK(job.abis.at(0)->hash == second_hash && job.abis.at(0)->packed == "packed");
}

CAF_TEST(a decode result is unchanged by serialization) {
  const model::encoded_events sent{.payloads = make_buffer("abcde"),
                                   .entries = {{2, 1}, {3, 4}},
                                   .block_ends = {2},
                                   .counts = {{1, 2, 3, 4, 5}, 6, 7},
                                   .failure = operation_error{error_kind::malformed, "reason"}};
  const auto [epoch, result] = round_trip_message(
      msg::decode_response{8, {9, std::make_shared<model::encoded_events>(sent), {{name{1}}, {first_hash}}}});
  const auto& encoded = *result.events;
  CAF_CHECK(epoch == 8 && result.seq == 9);
  CAF_CHECK(result.missing_abis.accounts == std::vector{name{1}} &&
            result.missing_abis.hashes == std::vector{first_hash});
  CAF_CHECK(encoded.payloads.view() == "abcde" && encoded.block_ends == sent.block_ends);
  CAF_CHECK(encoded.entries.at(1).bytes == 3 && encoded.entries.at(1).event_count == 4);
  CAF_CHECK(encoded.counts.published == sent.counts.published);
  CAF_CHECK(encoded.counts.decoded_payload_count == 6 && encoded.counts.decode_error_count == 7);
  CAF_CHECK(encoded.failure.value().kind == error_kind::malformed && encoded.failure->message == "reason");
}

CAF_TEST(membership and inspection messages are unchanged by serialization) {
  const auto heartbeat = round_trip_message(msg::host_heartbeat{"remote", 3});
  CAF_CHECK(heartbeat.name == "remote" && heartbeat.decoder_count == 3);
  const auto request = round_trip_message(msg::scale_request{"remote", 4});
  CAF_CHECK(request.host == "remote" && request.decoder_count == 4);
  const auto response = round_trip_message(msg::scale_response{.succeeded = true, .message = "done"});
  CAF_CHECK(response.succeeded && response.message == "done");
  CAF_CHECK_EQUAL(round_trip_message(msg::status_request{5}).timeout_ms, 5U);
  const msg::status_tree tree{{{.name = "pool",
                                .host = "remote",
                                .depth = 1,
                                .state = "idle",
                                .is_hung = true,
                                .mailbox_size = 2,
                                .restart_count = 3,
                                .credit = 4,
                                .in_flight_count = 5,
                                .rate = 6.5,
                                .rate_unit = "batches",
                                .last_error = error_kind::chain_api},
                               {}}};
  CAF_CHECK_EQUAL(monitoring::to_json(round_trip_message(tree).actors), monitoring::to_json(tree.actors));
}

CAF_TEST(an element count that exceeds the remaining bytes is rejected before allocation) {
  auto bytes = serialize_message(msg::status_tree{{{}}});
  bytes.at(2) = 1;
  msg::status_tree tree;
  CAF_CHECK(!try_deserialize(bytes, tree));
  CAF_CHECK_EQUAL(tree.actors.capacity(), 0U);
}
