#include "runtime/client/index_snapshot.hpp"

#include <algorithm>

#include "runtime/base/cursor.hpp"

namespace windlass::client {

fork_table::fork_table(std::vector<fork> forks) {
  std::ranges::sort(forks, {}, &fork::id);
  for (const auto& next_fork : forks) {
    while (!forks_.empty() && forks_.back().block_num >= next_fork.block_num) forks_.pop_back();
    forks_.push_back(next_fork);
  }
}

fork_table::fork fork_table::find_deepest_after(entry_number entry_id) const {
  if (forks_.empty() || forks_.back().id <= entry_id) return {};
  return *std::ranges::upper_bound(forks_, entry_id, {}, &fork::id);
}

index_snapshot::index_snapshot(const inputs& stored)
    : chain_id{stored.chain_id},
      scope{.chain_tag = load_unaligned<std::uint64_t>(chain_id.data())},
      last_id{parse_entry_id(stored.stream.last_id)},
      removed_count{stored.stream.removed_count.value_or(0)},
      forks{stored.forks} {
  const auto& stream = stored.stream;
  if (removed_count > 0) {
    const auto last_deleted_id = stream.get_last_deleted_id(stored.trim_boundary).value_or(0);
    if (stored.last_trimmed && stored.last_trimmed->removed_count == removed_count) last_trimmed = stored.last_trimmed;
    removed_through_id =
        last_trimmed ? last_trimmed->id : std::max(last_deleted_id, stream.first_id ? *stream.first_id - 1 : last_id);
  }

  if (!stored.checkpoint || stored.checkpoint->first_block == 0) return;
  const auto& checkpoint = *stored.checkpoint;
  if (std::cmp_less(removed_count + stream.length, checkpoint.stream_entry_count)) return;
  is_ready = true;
  scope.environment_hash = compute_checksum(checkpoint.environment);
  scope.policy_hash = compute_checksum(checkpoint.policy);
  scope.generation = checkpoint.generation;
  history_id = fmt::format("{} {} {} {} {} {}", checkpoint.index_id, checkpoint.generation, checkpoint.first_block,
                           checkpoint.rebuild_count, checkpoint.rollback_unix_ms, checkpoint.redis_history_id);
  commit_count = checkpoint.commit_count;
  first_block = checkpoint.first_block;
  is_adopted = checkpoint.is_adopted;
  starts_with_snapshot = checkpoint.starts_with_snapshot;
  is_head_complete = !checkpoint.partial_block;
  head_block = checkpoint.partial_block ? checkpoint.partial_block->num : checkpoint.get_block_num();
  const bool is_final_chunk = checkpoint.partial_block && checkpoint.final_event_count == checkpoint.event_count;
  irreversible_block = is_final_chunk ? head_block : checkpoint.irreversible;
  is_at_stop_block = checkpoint.stop_block != 0 && checkpoint.get_block_num() >= checkpoint.stop_block;
  is_finished = stored.is_job && is_at_stop_block;
}

}  // namespace windlass::client
