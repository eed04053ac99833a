// Tracks ABI changes, and groups accepted blocks into numbered batches.
#pragma once

#include <functional>

#include "runtime/abi/abi_cache.hpp"
#include "runtime/decoder/filter.hpp"
#include "runtime/model/abi_catalog.hpp"
#include "runtime/model/batch.hpp"
#include "runtime/model/block.hpp"
#include "runtime/ship/traces.hpp"

namespace windlass::pipeline {

class batcher {
 public:
  using sink = std::function<void(model::batch)>;

  batcher(model::catalog_history abis, const decoder::filter& filter, abi::abi_cache& cache, sink batch_sink)
      : abis_{std::move(abis)}, filter_{filter}, abi_cache_{cache}, sink_{std::move(batch_sink)} {}

  /// Restores the ABIs that were active before `block_num`, which is about to be replaced.
  void roll_back_from(std::uint32_t block_num);
  /// Declares that no fork will roll back `block_num`.
  void mark_irreversible(std::uint32_t block_num) { abis_.mark_irreversible(block_num); }
  void add_block(model::block block);
  void flush();

  // A state snapshot is added in chunks, each of which is one batch. The ABIs that a chunk needs are added before it.
  void begin_snapshot(std::uint32_t block_num);
  void add_abi(std::uint32_t block_num, const ship::abi_change& change);
  void add_chunk(model::block chunk);

  std::size_t get_open_batch_bytes() const { return open_batch_.bytes; }
  const model::abi_catalog& get_abis() const { return abis_.get_current(); }

 private:
  void record_change(std::uint32_t block_num, const ship::abi_change& change, model::abi_retention retention);
  void omit_new_accounts(std::vector<ship::abi_change>& changes, std::string_view traces) const;
  void apply_catalog_edits(std::uint32_t block_num);

  model::catalog_history abis_;
  const decoder::filter& filter_;
  abi::abi_cache& abi_cache_;
  sink sink_;
  model::batch open_batch_;
  model::abi_catalog chunk_abis_;  // The ABIs of the last chunk that needed any.
  std::vector<model::catalog_edit> edits_;
  std::uint64_t next_seq_ = 0;
};

}  // namespace windlass::pipeline
