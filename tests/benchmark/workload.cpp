#include "tests/benchmark/workload.hpp"

#include <filesystem>

#include "runtime/pipeline/block_sequencer.hpp"
#include "tests/support/blocks.hpp"

namespace windlass::bench {
namespace {

struct looping_behavior : replay::node_behavior {
  explicit looping_behavior(const looped_chain& served_chain) : chain{served_chain} {}
  void send_result(net::websocket& client, const replay::outgoing_result& result) override {
    node_behavior::send_result(client, chain.attach_block_data(result));
  }

  const looped_chain& chain;
};

}  // namespace

workload load_capture_workload(const std::string& path) {
  auto content = replay::replay_content::load_capture(path, true);
  while (!content.pending_blocks.empty()) content.apply_next_block();
  workload loaded{std::filesystem::path{path}.stem().stem(), content.handshake,
                  content.chain.chain_id.value_or(digest{})};
  for (auto block_num = content.chain.get_status().deltas.begin; content.chain.find_block(block_num); ++block_num)
    loaded.blocks.push_back(content.chain.find_block(block_num));
  if (loaded.blocks.size() < 2)
    throw operation_error{error_kind::refused, "{} contains only one block, but a workload needs at least two", path};
  return loaded;
}

looped_chain::looped_chain(const workload& source, std::size_t repetition_count) : source_{source} {
  empty_blocks_.chain_id = source.chain_id;
  std::optional<model::block_position> previous;
  for (std::uint32_t block_num = 1; block_num <= 1 + repetition_count * (source.blocks.size() - 1); ++block_num) {
    auto block = test::pack_block({}, previous, block_num, 0, 0);
    block.irreversible = block_num;
    previous = block.position;
    empty_blocks_.apply_block(std::make_shared<replay::stored_block>(std::move(block)));
  }
}

replay::outgoing_result looped_chain::attach_block_data(replay::outgoing_result result) const {
  const auto block_num = result.block->position.num;
  result.block = source_.blocks[block_num == 1 ? 0 : 1 + (block_num - 2) % (source_.blocks.size() - 1)];
  return result;
}

replay::replay_content looped_chain::make_replay_content(bool as_history) const {
  replay::replay_content content{.handshake = source_.handshake,
                                 .chain = empty_blocks_,
                                 .advances_on_demand = false,
                                 .behavior = std::make_shared<looping_behavior>(*this)};
  if (as_history) return content;
  content.chain = {};
  content.chain.chain_id = source_.chain_id;
  for (std::uint32_t block_num = 1; block_num <= get_last_block(); ++block_num)
    content.pending_blocks.push_back(empty_blocks_.find_block(block_num));
  content.apply_next_block();
  return content;
}

void looped_chain::for_each_batch(abi::abi_cache& cache, const pipeline::batcher::sink& on_batch) const {
  const decoder::filter match_all{{}};
  pipeline::block_sequencer sequencer{
      {.published_branch = {1}}, empty_blocks_.get_status(), {}, match_all, cache, on_batch};
  auto request = sequencer.make_request();
  request.credit = UINT32_MAX;
  replay::client_cursor cursor;
  cursor.on_blocks_request(request, empty_blocks_);
  while (const auto result = cursor.take_next_result(empty_blocks_)) {
    const auto bytes = attach_block_data(*result).pack_result();
    ship::message_reader message{ship::make_memory_source(bytes)};
    message.read_varuint();
    sequencer.process_result(message.parse(ship::result_header_bytes_max, ship::read_result_header), message);
  }
  sequencer.flush();
}

void looped_chain::encode_batches(const std::function<void(const model::encoded_events&)>& on_batch) const {
  const decoder::batch_decoder decoder{{source_.chain_id, source_.handshake}};
  abi::abi_cache cache{SIZE_MAX};
  for_each_batch(cache, [&](const model::batch& batch) {
    on_batch(decoder.decode_blocks(batch.blocks, {batch.abis}, cache).encoded);
  });
}

std::size_t get_repetition_count(const workload& source, std::size_t event_count) {
  // The whole stream must fit in Redis memory, so an event larger than this counts as several.
  constexpr std::size_t typical_event_bytes = 1000;
  std::size_t events_per_repetition = 0;
  looped_chain{source, 1}.encode_batches([&](const model::encoded_events& batch) {
    events_per_repetition += std::max(batch.entries.size(), batch.payloads.size() / typical_event_bytes);
  });
  return std::max<std::size_t>((event_count + events_per_repetition / 2) / events_per_repetition, 1);
}

}  // namespace windlass::bench
