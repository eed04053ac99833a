// Restores the order of decoded batches, and builds commits from them.
#pragma once

#include <deque>
#include <map>

#include "runtime/model/commit.hpp"
#include "runtime/pipeline/backpressure_controller.hpp"

namespace windlass::pipeline {

class commit_queue {
 public:
  /// `first_commit` contains the checkpoint to resume from, and any other data that the first commit must include.
  explicit commit_queue(model::commit first_commit);

  void add_batch(model::decoded_batch batch);
  /// Declares that no batch from `seq` on will arrive.
  void end_input(std::uint64_t seq, error_or<> result);

  /// Builds a commit from the next blocks in order, as far as `backpressure` admits them, up to about `max_bytes`.
  std::optional<model::commit> build_commit(backpressure_controller& backpressure, std::size_t max_bytes);
  /// Returns the result of the epoch once all batches before the end of the input have been consumed. Success means
  /// that the epoch reached its last block.
  std::optional<error_or<>> get_epoch_result() const;
  std::size_t get_queued_batch_count() const { return queued_batches_.size(); }

 private:
  bool try_add_block(const model::decoded_batch& batch, backpressure_controller& backpressure);
  void add_fetched_abis(const model::fetched_abis& fetched);
  void roll_back_from(std::uint32_t block_num);
  void advance_checkpoint(const model::block_metadata& block);
  void advance_finality(const model::block_metadata& block);
  void finish_batch(model::decoded_batch& batch);

  std::map<std::uint64_t, model::decoded_batch> queued_batches_;  // Bounded by the credit window.
  std::optional<std::pair<std::uint64_t, error_or<>>> input_end_;
  model::commit open_commit_;
  bool is_open_commit_empty_ = true;
  // Fetched ABIs, keyed by the last block that verified them. Until that block is committed, it can be orphaned without
  // a fork event, so they are stored as unverified.
  std::multimap<std::uint32_t, model::catalog_edit> verified_abis_;

  struct block_end {
    std::uint32_t block_num = 0;
    std::uint64_t event_count = 0;  ///< The checkpoint's `event_count` after the block.
  };
  // The reversible blocks, oldest first. Of those from earlier epochs, only the last one is known.
  std::deque<block_end> reversible_block_ends_;

  // The read position within the next batch.
  std::size_t next_block_index_ = 0;
  std::size_t next_payload_offset_ = 0;
  std::size_t next_version_index_ = 0;
};

}  // namespace windlass::pipeline
