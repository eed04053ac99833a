#include "runtime/pipeline/commit_queue.hpp"

#include <algorithm>

namespace windlass::pipeline {

commit_queue::commit_queue(model::commit first_commit) : open_commit_{std::move(first_commit)} {
  const auto& checkpoint = open_commit_.checkpoint;
  if (checkpoint.block) reversible_block_ends_.push_back({checkpoint.block->num, checkpoint.event_count});
}

void commit_queue::add_batch(model::decoded_batch batch) {
  const auto seq = batch.seq;
  if (seq >= open_commit_.released_credit.batch_count) queued_batches_.insert({seq, std::move(batch)});
}

void commit_queue::end_input(std::uint64_t seq, error_or<> result) {
  // At the same `seq` a failure takes precedence: the reader can report success after the last batch failed to decode.
  if (!input_end_ || seq < input_end_->first || (seq == input_end_->first && !result))
    input_end_ = {seq, std::move(result)};
}

std::optional<error_or<>> commit_queue::get_epoch_result() const {
  return input_end_ && input_end_->first == open_commit_.released_credit.batch_count ? std::optional{input_end_->second}
                                                                                     : std::nullopt;
}

std::optional<model::commit> commit_queue::build_commit(backpressure_controller& backpressure, std::size_t max_bytes) {
  while (!get_epoch_result() && !queued_batches_.empty() &&
         queued_batches_.begin()->first == open_commit_.released_credit.batch_count) {
    auto& batch = queued_batches_.begin()->second;
    if (next_block_index_ == batch.encoded->block_ends.size())
      finish_batch(batch);
    else if ((!is_open_commit_empty_ && open_commit_.bytes >= max_bytes) || !try_add_block(batch, backpressure))
      break;
  }
  if (is_open_commit_empty_) return std::nullopt;
  is_open_commit_empty_ = true;

  ++open_commit_.checkpoint.commit_count;
  // The newest irreversible id is kept, because it is the lowest possible common ancestor of a fork.
  std::erase_if(open_commit_.reversible_blocks,
                [&](const auto& block) { return block.num < open_commit_.checkpoint.irreversible; });
  return std::exchange(open_commit_,
                       {.checkpoint = open_commit_.checkpoint, .released_credit = open_commit_.released_credit});
}

bool commit_queue::try_add_block(const model::decoded_batch& batch, backpressure_controller& backpressure) {
  const auto& encoded = *batch.encoded;
  const auto first_entry_index = next_block_index_ == 0 ? 0 : encoded.block_ends[next_block_index_ - 1];
  const auto entries =
      std::span{encoded.entries}.subspan(first_entry_index, encoded.block_ends[next_block_index_] - first_entry_index);
  std::uint64_t event_count = 0;
  std::uint64_t bytes = 0;
  for (const auto& entry : entries) {
    event_count += entry.event_count;
    bytes += entry.bytes;
  }
  if (!backpressure.try_admit_block(event_count, bytes)) return false;

  const auto& block = batch.blocks[next_block_index_];
  const bool is_fork = block.fork != model::fork_cause::none;
  if (is_fork) roll_back_from(block.position.num);
  if (next_block_index_ == 0 || is_open_commit_empty_) {
    open_commit_.runs.push_back(
        {.owner = batch.encoded, .entries = entries, .payloads = encoded.payloads.view().substr(next_payload_offset_)});
    if (is_fork) open_commit_.runs.back().forked_from = block.position.num - 1;
  } else {
    auto& run = open_commit_.runs.back().entries;
    run = {run.data(), run.size() + entries.size()};
  }
  if (next_block_index_ == 0) add_fetched_abis(batch.fetched);
  while (!verified_abis_.empty() && verified_abis_.begin()->first <= block.position.num)
    open_commit_.fetched.accounts.push_back(verified_abis_.extract(verified_abis_.begin()).mapped());
  for (; next_version_index_ < batch.abi_versions.size() &&
         batch.abi_versions[next_version_index_].block_num <= block.position.num;
       ++next_version_index_) {
    const auto& version = open_commit_.abi_versions.emplace_back(batch.abi_versions[next_version_index_]);
    open_commit_.bytes += version.abi ? version.abi->packed.size() : 0;
  }

  if (is_open_commit_empty_) open_commit_.read_time = batch.read_time;
  advance_checkpoint(block);
  open_commit_.checkpoint.event_count += event_count;
  advance_finality(block);
  backpressure.set_finality(open_commit_.checkpoint.irreversible, open_commit_.checkpoint.final_event_count);
  open_commit_.checkpoint.stream_entry_count += entries.size();
  open_commit_.event_count += event_count;
  open_commit_.bytes += bytes;
  is_open_commit_empty_ = false;
  ++next_block_index_;
  next_payload_offset_ += bytes;
  return true;
}

void commit_queue::add_fetched_abis(const model::fetched_abis& fetched) {
  auto unverified = fetched;
  for (auto& edit : unverified.accounts) {
    if (!edit.abi || edit.abi->is_unverified) continue;
    verified_abis_.emplace(edit.abi->guessed_through_block, edit);
    edit.abi->is_unverified = true;
  }
  open_commit_.fetched.append(unverified);
}

void commit_queue::roll_back_from(std::uint32_t block_num) {
  verified_abis_.erase(verified_abis_.lower_bound(block_num), verified_abis_.end());
  while (!reversible_block_ends_.empty() && reversible_block_ends_.back().block_num >= block_num)
    reversible_block_ends_.pop_back();
  open_commit_.roll_back_from = std::min(open_commit_.roll_back_from.value_or(block_num), block_num);
  std::erase_if(open_commit_.reversible_blocks, [&](const auto& block) { return block.num >= block_num; });
  std::erase_if(open_commit_.abi_versions,
                [&](const model::abi_version& version) { return version.block_num >= block_num; });
  std::erase_if(open_commit_.fetched.accounts,
                [&](const model::catalog_edit& edit) { return edit.abi->guessed_through_block >= block_num; });
}

void commit_queue::advance_checkpoint(const model::block_metadata& block) {
  auto& checkpoint = open_commit_.checkpoint;
  if (is_open_commit_empty_ || block.position.num < checkpoint.range_first_block)
    checkpoint.range_first_block = block.position.num;
  if (checkpoint.first_block == 0 || block.position.num <= checkpoint.first_block) {
    checkpoint.first_block = block.position.num;
    checkpoint.starts_with_snapshot = block.chunk.has_value();
  }
  checkpoint.node_head = block.node_head;
  if (block.is_complete()) {
    checkpoint.block = block.position;
    checkpoint.block_slot = block.slot;
    checkpoint.partial_block.reset();
    checkpoint.irreversible = std::max(checkpoint.irreversible, std::min(block.node_irreversible, block.position.num));
    open_commit_.reversible_blocks.push_back(block.position);
    ++open_commit_.block_count;
  } else {
    checkpoint.block.reset();  // A state snapshot is always the first block of its index.
    checkpoint.partial_block = block.position;
    checkpoint.snapshot_progress = block.chunk.value();
  }
}

void commit_queue::advance_finality(const model::block_metadata& block) {
  auto& checkpoint = open_commit_.checkpoint;
  if (block.is_complete())
    reversible_block_ends_.push_back({block.position.num, checkpoint.event_count});
  else if (block.position.num <= block.node_irreversible)
    checkpoint.final_event_count = checkpoint.event_count;
  while (!reversible_block_ends_.empty() && reversible_block_ends_.front().block_num <= checkpoint.irreversible) {
    checkpoint.final_event_count = reversible_block_ends_.front().event_count;
    reversible_block_ends_.pop_front();
  }
  // If finality has stalled, forgetting the oldest block only overestimates the reversible tail.
  if (reversible_block_ends_.size() > limits::reversible_blocks) reversible_block_ends_.pop_front();
}

void commit_queue::finish_batch(model::decoded_batch& batch) {
  open_commit_.counts += batch.encoded->counts;
  open_commit_.released_credit = {batch.seq + 1, open_commit_.released_credit.bytes + batch.input_bytes};
  if (batch.encoded->failure) end_input(batch.seq + 1, std::unexpected{*batch.encoded->failure});
  queued_batches_.erase(queued_batches_.begin());
  next_block_index_ = 0;
  next_payload_offset_ = 0;
  next_version_index_ = 0;
}

}  // namespace windlass::pipeline
