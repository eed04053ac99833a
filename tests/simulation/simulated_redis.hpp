// The keys of one index, and the effect of each script and transaction on them. A copy of the struct is a backup.
#pragma once

#include "runtime/client/index_snapshot.hpp"
#include "runtime/model/epoch.hpp"
#include "runtime/pipeline/commit_scheduler.hpp"
#include "runtime/redis/abi_history.hpp"
#include "tests/simulation/simulated_stream.hpp"
#include "tests/simulation/simulator.hpp"

namespace windlass::test {

struct simulated_redis {
  struct bookmark {
    std::string cursor;
    std::string delivered_cursor;
  };

  model::lease_attempt acquire_lease(const std::string& holder, std::string new_fence) {
    if (lease_holder && lease_holder != holder) return {.other_holder = lease_holder};
    const bool was_held = lease_holder.has_value();
    lease_holder = holder;
    fence = std::move(new_fence);
    return {.was_already_owned = was_held, .fence = fence};
  }

  bool reacquire_lease(const std::string& holder, const std::string& own_fence) {
    if (fence != own_fence || lease_holder) return false;
    lease_holder = holder;
    return true;
  }

  bool hand_over_lease(const std::string& holder, const std::string& own_fence, const std::string& successor) {
    if (lease_holder != holder || fence != own_fence) return false;
    replace_lease_holder(successor);
    return true;
  }

  void replace_lease_holder(std::optional<std::string> holder) {
    lease_holder = std::move(holder);
    fence.clear();
  }

  bool check_guard(const model::commit& commit, const std::string& own_fence) const {
    return own_fence == fence && commit.checkpoint.commit_count == (checkpoint ? checkpoint->commit_count : 0) + 1;
  }

  /// The part of the guard that detects a deleted stream. The writer omits it for some commits.
  bool check_entry_count(const model::commit& commit) const {
    auto entry_count = stream.entries.size();
    for (const auto& run : commit.runs) entry_count += run.entries.size();
    return entry_count >= commit.checkpoint.stream_entry_count;
  }

  void append_events(const model::commit& commit, std::int64_t unix_ms);

  void write_checkpoint(const model::commit& commit, injected_bug bug) {
    const auto first_orphaned_block = commit.roll_back_from.value_or(UINT32_MAX);
    std::erase_if(blocks, [&](const auto& block) {
      return block.num >= first_orphaned_block || block.num < commit.checkpoint.irreversible;
    });
    blocks.append_range(commit.reversible_blocks);
    if (bug != injected_bug::orphaned_abis_kept)
      std::erase_if(abi_versions, [&](const auto& version) { return version.block_num >= first_orphaned_block; });
    for (const auto& version : commit.abi_versions)
      abi_versions.push_back({version.account, version.block_num, version.abi ? version.abi->hash : model::no_abi});
    std::ranges::stable_sort(abi_versions, {}, &redis::stored_version::block_num);
    write_fetched_abis(commit);
    checkpoint = commit.checkpoint;
  }

  void write_fetched_abis(const model::commit& commit) {
    const auto get_score = [](const model::catalog_edit& entry) { return entry.abi->guessed_through_block; };
    const auto erase_unverified = [this](model::catalog_edit entry) {
      entry.abi->is_unverified = true;
      std::erase(fetched_abis, entry);
    };
    if (commit.roll_back_from)
      std::erase_if(fetched_abis, [&](const auto& entry) { return get_score(entry) >= *commit.roll_back_from; });
    for (const auto& entry : commit.fetched.discarded) erase_unverified(entry);
    for (const auto& entry : commit.fetched.accounts) {
      erase_unverified(entry);
      fetched_abis.push_back(entry);
    }
    std::ranges::stable_sort(fetched_abis, {}, get_score);
  }

  model::stored_index read_index() const {
    return {.redis_history_id = reports_run_id ? std::to_string(run_id) : "",
            .checkpoint = checkpoint,
            .blocks = blocks,
            .stream_entry_count = reports_entry_count ? std::optional{stream.entries.size()} : std::nullopt};
  }

  model::recovered_index load_abis(model::recovery_plan plan) const {
    model::recovered_index index;
    if (!plan.discards_stored_blocks()) {
      redis::append_stored_versions(plan.start.abis, plan, abi_versions);
      index.fetched_abis = index.fetched_abis.copy_with_edits(fetched_abis);
    }
    index.plan = std::make_shared<const model::recovery_plan>(std::move(plan));
    return index;
  }

  /// Returns the number of removed entries.
  std::size_t trim_stream(std::uint64_t keep_event_count);
  model::backlog poll_backlog(const pipeline::commit_scheduler::poll_backlog& options);

  bool reports_run_id = true;
  bool reports_entry_count = true;
  std::uint64_t run_id = 0;
  std::int64_t clock_lag_ms = 0;

  std::optional<std::string> lease_holder;
  std::string fence;
  std::optional<model::standby_record> standby;
  std::optional<model::checkpoint_record> checkpoint;
  std::deque<model::block_position> blocks;
  std::vector<redis::stored_version> abi_versions;
  std::vector<model::catalog_edit> fetched_abis;
  simulated_stream stream;
  std::vector<client::fork_table::fork> forks;
  std::optional<client::index_snapshot::trimmed_entry> last_trimmed;
  std::map<std::string, std::string> holds;
  std::map<std::string, bookmark> bookmarks;
};

}  // namespace windlass::test
