// The input blocks of a measurement, and a chain that repeats them.
#pragma once

#include "runtime/decoder/decoder.hpp"
#include "runtime/pipeline/batcher.hpp"
#include "runtime/replay/replay_server.hpp"

namespace windlass::bench {

struct workload {
  std::string label;
  std::string handshake;
  digest chain_id{};
  /// The first block contains the state snapshot. `looped_chain` repeats the others.
  std::vector<replay::block_ptr> blocks;
};

/// Loads the final branch of the capture at `path`.
workload load_capture_workload(const std::string& path);

/// Repeats the blocks of a workload with new block numbers and ids.
class looped_chain {
 public:
  looped_chain(const workload& source, std::size_t repetition_count);

  const workload& get_workload() const { return source_; }
  std::uint32_t get_last_block() const { return empty_blocks_.get_head().position.num; }
  /// If `as_history` is false, the chain starts with only the first block, and `apply_next_block` adds the others.
  replay::replay_content make_replay_content(bool as_history) const;
  /// Groups the blocks into batches as the reader does.
  void for_each_batch(abi::abi_cache& cache, const pipeline::batcher::sink& on_batch) const;
  /// Calls `on_batch` with the JSON events of each batch.
  void encode_batches(const std::function<void(const model::encoded_events&)>& on_batch) const;

  /// Returns `result` with the header, traces and deltas of the corresponding workload block.
  replay::outgoing_result attach_block_data(replay::outgoing_result result) const;

 private:
  const workload& source_;
  replay::chain_model empty_blocks_;
};

/// Returns the number of repetitions of `source` that produce about `event_count` JSON events.
std::size_t get_repetition_count(const workload& source, std::size_t event_count);

}  // namespace windlass::bench
