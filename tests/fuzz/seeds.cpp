#include "tests/fuzz/seeds.hpp"

#include <set>

#include "runtime/base/text.hpp"
#include "runtime/replay/capture.hpp"
#include "tests/support/blocks.hpp"
#include "tests/support/decoding.hpp"
#include "tests/support/process.hpp"

namespace windlass::fuzz {
namespace {

using namespace std::string_literals;

constexpr std::size_t max_seed_bytes = 12 * limits::kib;

struct recorded_block {
  std::string result;  ///< Without the leading variant index.
  std::string traces, deltas;
};

std::vector<recorded_block> read_recorded_blocks() {
  std::vector<recorded_block> blocks;
  replay::capture_reader capture{test::get_source_path("tests/fixtures/features.ship.gz")};
  std::set<std::size_t> sizes;  // Keeps one block of each size, because most blocks are empty and nearly identical.
  while (auto* const result = capture.read_next_result()) {
    recorded_block block{std::string{result->peek(limits::message_bytes)}};
    result->parse(ship::result_header_bytes_max, ship::read_result_header);
    result->skip(result->read_part_size().value_or(0));
    for (auto* part : {&block.traces, &block.deltas}) *part = result->read_bytes(result->read_part_size().value_or(0));
    if (sizes.insert(block.result.size()).second) blocks.push_back(std::move(block));
  }
  return blocks;
}

/// Returns a block that is small enough to mutate effectively. It has an ABI, payloads that decode with that ABI, and a
/// row that is removed and inserted again.
std::string make_result(std::uint32_t block_num, std::uint64_t salt) {
  const auto abi = test::make_abi("item{from:name,memo:string}");
  const auto value = packer{}.write_value("alice"_n).write_prefixed_bytes("hello").str();
  const test::action_spec note{
      .account = "alpha"_n, .action_name = "note"_n, .data = value, .console = "printed", .return_value = value};
  const test::block_content content{
      .transactions = {{{test::make_setabi_action("alpha"_n, abi), note}},
                       {.actions = {note}, .failed_deferred = {{{note}}}}},
      .rows = {{.code = "alpha"_n, .table = "items"_n, .key = 1, .value = value, .is_present = false},
               {.code = "alpha"_n, .table = "items"_n, .key = 1, .value = value}},
      .accounts = {{"eosio"_n, ""}, {"eosio.null"_n, ""}, {"alpha"_n, abi}},
      .native_tables = {
          {"permission_link", {{false, '\0' + std::string(32, 'a')}, {true, '\0' + std::string(32, 'a')}}}}};
  return test::pack_blocks_result(test::make_stored_block(content, block_num, salt));
}

std::string make_frame(std::string_view message) {
  return packer{}.write_value(static_cast<std::uint32_t>(message.size())).write_bytes(message).str();
}

input_list remove_large_seeds(input_list seeds) {
  std::erase_if(seeds, [](const auto& seed) { return seed.size() > max_seed_bytes; });
  return seeds;
}

}  // namespace

input_list make_result_seeds() {
  input_list seeds;
  for (const auto& block : read_recorded_blocks())
    seeds.push_back(packer{}.write_value(with_block_events).write_prefixed_bytes(block.result).str());
  for (std::uint8_t options = 0; options < 2 * with_short_reads; ++options) {
    packer out;
    seeds.push_back(out.write_value(options).write_prefixed_bytes(make_result(1, 0)).str());
    seeds.push_back(
        out.write_prefixed_bytes(make_result(2, 0)).write_prefixed_bytes(make_result(2, 1)).str());  // A fork.
  }
  return remove_large_seeds(seeds);
}

input_list make_abi_seeds() {
  input_list seeds;
  for (const auto& block : read_recorded_blocks())
    for (const auto& change : ship::find_abi_changes(block.deltas)) seeds.emplace_back(change.packed);
  for (const auto& seed : make_payload_seeds()) seeds.push_back(test::make_abi(split_text(seed, '\n')[0]));
  return remove_large_seeds(seeds);
}

input_list make_payload_seeds() {
  input_list seeds{
      "item{a:item?,b:item[]}\n\1\0\0\1\0\0"s,
      "item<base{c:int8$,d:nothing[3]} base<root{b:either} root{a:tag} tag=name either(tag|base) nothing{}\n" +
          std::string(20, '\0'),
      "item=a[] a=b[2] b{left:c,right:c} c{left:d,right:d} d{}\n\x7f",
      "item{a:loop,b:knot} loop=loop$ knot<knot{}\n",
      "item{\"\xff\\:string}\n\6\"\xc3\xa9\xf0\x9f\1",
      "item{key:public_key,signed:signature}\n\2" + std::string(34, 'k') + "\4host\2" + std::string(65, 's') + "\1a\1b",
  };
  for (const auto type : split_text(test::built_in_types, ' '))
    seeds.push_back(fmt::format("item={}[]\n", type) + "\2\1ABCDEFG\4EOS" + std::string(128, '\0'));
  return seeds;
}

input_list make_capture_seeds() {
  auto handshake = test::get_handshake();
  std::erase_if(handshake, [](char c) { return c == ' ' || c == '\n'; });
  const model::node_status node{.deltas = {1, 3}, .chain_id = digest{}};
  const auto header_frames = make_frame(handshake) + make_frame(ship::pack_message(node));
  input_list seeds{header_frames + make_frame('\1' + make_result(1, 0)) + make_frame(ship::pack_message(node)) +
                   make_frame('\2' + make_result(2, 0))};
  const auto blocks = read_recorded_blocks();
  for (std::size_t i = 0; i < blocks.size(); i += 4)
    if (blocks[i].result.size() < max_seed_bytes) seeds.push_back(header_frames + make_frame('\1' + blocks[i].result));

  const test::temporary_directory files;
  replay::capture_writer compressed{files.get_path("seed"), handshake, node};
  compressed.write('\1' + make_result(1, 0));
  compressed.close();
  seeds.push_back(test::read_file(files.get_path("seed")));
  return seeds;
}

input_list make_entry_seeds() {
  const test::dual_format_decoder decoders{
      {.handshake = test::get_handshake(), .policy = {.includes_block_events = true}}};
  std::vector<model::block> blocks;
  for (const auto& recorded : read_recorded_blocks()) {
    auto& block = blocks.emplace_back(model::block{{.position = {7}, .previous_id = digest{}, .slot = 1'000'000'001}});
    block.traces.append(recorded.traces);
    block.deltas.append(recorded.deltas);
  }
  blocks.front().metadata.fork = model::fork_cause::reset;
  model::abi_catalogs catalogs;
  catalogs.observed.is_complete = true;
  abi::abi_cache cache;
  std::map<std::size_t, std::string> entries_by_size;
  for (const auto* decoder : {&decoders.json, &decoders.msgpack})
    decoder->decode_blocks(blocks, catalogs, cache).encoded.for_each_payload([&](std::string_view entry) {
      entries_by_size[entry.size() / 16] = entry;
    });
  input_list seeds;
  for (const auto& [size, entry] : entries_by_size) seeds.push_back(entry);
  return remove_large_seeds(seeds);
}

input_list make_api_message_seeds() {
  return {
      R"({"type":"subscribe"})",
      R"({"type":"subscribe","token":"t","subscriptionId":"\u00e9","job":"j-1","from":7,"finality":"irreversible"})",
      R"({"type":"subscribe","from":"oldest","cursor":"AQAP","job":null,"filters":[{"kind":"block"}]})",
      (R"({"type":"subscribe","filters":[{"kind":"action","account":"eosio.token","name":"*","receiver":"bob",)"
       R"("data":{"to":"bob","id":-1,"big":18446744073709551615,"rate":0.5,"ok":true,"memo":null}},)"
       R"({"kind":"delta","code":"a","scope":"b","table":"c"},{"kind":"native-delta","table":"permission"}]})"),
      R"({"type":"ack","cursor":"AQAP"})"};
}

}  // namespace windlass::fuzz
