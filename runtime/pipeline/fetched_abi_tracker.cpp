#include "runtime/pipeline/fetched_abi_tracker.hpp"

#include <algorithm>

#include "runtime/base/limits.hpp"

namespace windlass::pipeline {
namespace {

constexpr milliseconds min_refetch_delay{250};
constexpr milliseconds max_refetch_delay{60'000};

}  // namespace

fetched_abi_tracker::fetched_abi_tracker(model::abi_catalog stored, std::deque<model::block_position> blocks,
                                         bool can_fetch_abis)
    : catalog_{std::move(stored)}, recent_blocks_{std::move(blocks)}, can_fetch_abis_{can_fetch_abis} {
  for (const auto& [account, abi] : catalog_.get_edits_since({}))
    if (abi && abi->is_unverified) add_unverified(account, {.stored = *abi});
}

model::fetched_abis fetched_abi_tracker::on_batch(const model::batch& batch, steady::time_point now) {
  if (const auto& first = batch.blocks.front().metadata; first.fork != model::fork_cause::none)
    on_fork(batch.seq, first.position.num);
  for (const auto& block : batch.blocks) {
    while (!recent_blocks_.empty() && recent_blocks_.back().num >= block.metadata.position.num)
      recent_blocks_.pop_back();
    recent_blocks_.push_back(block.metadata.position);
  }
  model::fetched_abis changes;
  verify_entries(now, changes);
  while (recent_blocks_.size() > limits::reversible_blocks) recent_blocks_.pop_front();
  return changes;
}

model::fetched_abis fetched_abi_tracker::on_fetch(std::uint64_t seq, model::fetched_abis fetched,
                                                  const std::vector<model::block_position>& api_heads,
                                                  steady::time_point now) {
  if (fetched.accounts.empty()) return fetched;
  if (const auto earlier = catalogs_before_forks_.upper_bound(seq); earlier != catalogs_before_forks_.end()) {
    // `recent_blocks_` no longer describes this batch's branch.
    for (auto& edit : fetched.accounts) edit.abi.value().guessed_through_block = UINT32_MAX;
    earlier->second = earlier->second.copy_with_edits(fetched.accounts);
    fetched.accounts.clear();
    return fetched;
  }

  retry_delay_ = is_retrying_ ? std::clamp(2 * retry_delay_, min_refetch_delay, max_refetch_delay) : milliseconds{0};
  is_retrying_ = false;
  for (auto& [account, abi] : fetched.accounts) {
    unverified_entry entry{.stored = abi.value(), .next_retry_time = now + retry_delay_};
    if (!entry.stored.is_unverified) entry.api_heads = api_heads;
    entry.stored.is_unverified = true;
    abi = entry.stored;
    add_unverified(account, std::move(entry));
  }
  catalog_ = catalog_.copy_with_edits(fetched.accounts);
  verify_entries(steady::time_point::min(), fetched);
  return fetched;
}

void fetched_abi_tracker::on_commit(std::uint64_t batch_count) {
  catalogs_before_forks_.erase(catalogs_before_forks_.begin(), catalogs_before_forks_.upper_bound(batch_count));
}

const model::abi_catalog& fetched_abi_tracker::get_catalog(std::uint64_t seq) const {
  const auto earlier = catalogs_before_forks_.upper_bound(seq);
  return earlier == catalogs_before_forks_.end() ? catalog_ : earlier->second;
}

/// Discards the entries that the fork's commit deletes from Redis: those that were fetched at `block_num` or later.
void fetched_abi_tracker::on_fork(std::uint64_t seq, std::uint32_t block_num) {
  catalogs_before_forks_.emplace(seq, catalog_);
  std::vector<model::catalog_edit> edits;
  for (const auto& [account, abi] : catalog_.get_edits_since({})) {
    const auto entry = unverified_.find(account);
    if ((entry == unverified_.end() ? abi.value() : entry->second.stored).guessed_through_block < block_num) continue;
    edits.push_back({account, std::nullopt});
    unverified_.erase(account);
  }
  catalog_ = catalog_.copy_with_edits(edits);
}

void fetched_abi_tracker::add_unverified(name account, unverified_entry entry) {
  lowest_unverified_head_ = std::min(lowest_unverified_head_, entry.stored.guessed_through_block);
  unverified_.insert_or_assign(account, std::move(entry));
}

void fetched_abi_tracker::verify_entries(steady::time_point retry_time, model::fetched_abis& changes) {
  const auto newest_block = recent_blocks_.empty() ? 0 : recent_blocks_.back().num;
  if (newest_block < lowest_unverified_head_) return;
  lowest_unverified_head_ = UINT32_MAX;
  std::vector<model::catalog_edit> edits;
  for (auto position = unverified_.begin(); position != unverified_.end();) {
    const auto& [account, entry] = *position;
    const auto head = entry.stored.guessed_through_block;
    auto abi = entry.stored;
    if (head <= newest_block && !entry.api_heads.empty() &&
        std::ranges::all_of(entry.api_heads, [this](const auto& block) { return is_on_branch(block); })) {
      abi.is_unverified = false;
      edits.push_back({account, abi});
      changes.accounts.push_back({account, abi});
      position = unverified_.erase(position);
    } else if (head < newest_block && can_fetch_abis_ && entry.next_retry_time <= retry_time) {
      edits.push_back({account, std::nullopt});
      changes.discarded.push_back({account, abi});
      is_retrying_ = true;
      position = unverified_.erase(position);
    } else {
      abi.guessed_through_block = UINT32_MAX;
      if (!can_fetch_abis_ && abi.hash != model::no_abi) abi.guessed_hash = abi.hash;
      if (head < newest_block && *catalog_.find(account) != abi) edits.push_back({account, abi});
      lowest_unverified_head_ = std::min(lowest_unverified_head_, head);
      ++position;
    }
  }
  catalog_ = catalog_.copy_with_edits(edits);
}

bool fetched_abi_tracker::is_on_branch(const model::block_position& block) const {
  const auto found = std::ranges::lower_bound(recent_blocks_, block.num, {}, &model::block_position::num);
  return found != recent_blocks_.end() && *found == block;
}

}  // namespace windlass::pipeline
