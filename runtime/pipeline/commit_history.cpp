#include "runtime/pipeline/commit_history.hpp"

#include <tuple>

namespace windlass::pipeline {
namespace {

/// Both values are monotonic unless Redis loses writes.
auto get_index_version(const model::checkpoint_record& checkpoint) {
  return std::pair{checkpoint.generation, checkpoint.rebuild_count};
}

bool has_lost_commits(const model::checkpoint_record& recorded, const model::checkpoint_record& stored) {
  return get_index_version(stored) == get_index_version(recorded) && stored.index_id == recorded.index_id &&
         stored.commit_count < recorded.commit_count;
}

/// Commit numbers are reused after a loss, so they do not identify a commit.
bool is_same_commit(const model::checkpoint_record& lhs, const model::checkpoint_record& rhs) {
  const auto get_identity = [](const model::checkpoint_record& checkpoint) {
    return std::tie(checkpoint.index_id, checkpoint.commit_count, checkpoint.committed_unix_ms, checkpoint.event_count,
                    checkpoint.block, checkpoint.partial_block, checkpoint.redis_history_id);
  };
  return get_identity(lhs) == get_identity(rhs);
}

bool is_same_redis(const model::checkpoint_record& checkpoint, std::string_view redis_history_id) {
  return !redis_history_id.empty() && checkpoint.redis_history_id == redis_history_id;
}

}  // namespace

bool commit_history::is_index_lost(const model::checkpoint_record& recorded,
                                   const std::optional<model::checkpoint_record>& stored) const {
  if (!stored) return true;
  // Without reversible blocks there is nothing to roll back, so another index is equivalent unless it leaves a gap.
  if (is_irreversible_only_ && stored->generation == recorded.generation && stored->index_id != recorded.index_id &&
      stored->first_block > 0 && stored->first_block <= recorded.first_block)
    return false;
  // Another index that starts later leaves a gap, even if a process without this history has rebuilt it since.
  if (stored->generation == recorded.generation && stored->index_id != recorded.index_id && recorded.first_block > 0 &&
      stored->first_block > recorded.first_block)
    return true;
  if (get_index_version(*stored) != get_index_version(recorded))
    return get_index_version(*stored) < get_index_version(recorded);
  if (recorded.first_block == 0) return false;
  if (stored->first_block == 0 || stored->index_id != recorded.index_id) return true;
  // Unlike a fork of the chain, a rollback to an older copy of Redis can have gone below this copy's irreversible
  // block.
  return stored->rollback_unix_ms < recorded.rollback_unix_ms && stored->irreversible > recorded.rollback_block;
}

void commit_history::on_checkpoint_read(const model::checkpoint_record& stored) {
  if (last_written_ && is_same_commit(last_written_->checkpoint, stored)) {
    confirmed_ = stored;
    return;
  }
  // A leader on another Redis server has already handled the lost commits. A leader on the same server cannot have
  // detected them.
  if (confirmed_ && (is_index_lost(*confirmed_, stored) ||
                     (has_lost_commits(*confirmed_, stored) && is_same_redis(*confirmed_, stored.redis_history_id))))
    return;
  confirmed_ = stored;
  // The same Redis server has another process's index, so the first commit of this process never executed.
  if (last_written_ && last_written_->checkpoint.index_id != stored.index_id &&
      is_same_redis(last_written_->checkpoint, stored.redis_history_id))
    last_written_.reset();
}

const model::checkpoint_record* commit_history::find_newest() const {
  if (last_written_ && (!confirmed_ || get_index_version(last_written_->checkpoint) > get_index_version(*confirmed_)))
    return &last_written_->checkpoint;
  return confirmed_ ? &*confirmed_ : nullptr;
}

const model::checkpoint_record* commit_history::find_lost_index(const std::optional<model::checkpoint_record>& stored,
                                                                std::string_view redis_history_id,
                                                                lease_term term) const {
  if (confirmed_ && is_index_lost(*confirmed_, stored)) return find_newest();
  if (!last_written_ || !is_index_lost(last_written_->checkpoint, stored)) return nullptr;
  // The outcome of that commit is unknown. A restart would have changed the history id, and a flush the term.
  const bool was_never_executed =
      last_written_->term == term && is_same_redis(last_written_->checkpoint, redis_history_id);
  return was_never_executed ? nullptr : &last_written_->checkpoint;
}

const model::checkpoint_record* commit_history::find_replaced_index(const model::checkpoint_record& stored) const {
  const auto* const lost = stored.first_block > 0 ? find_lost_index(stored, "", 0) : nullptr;
  return lost != nullptr && lost->index_id != stored.index_id ? lost : nullptr;
}

bool commit_history::proves_no_loss(const model::checkpoint_record& stored, std::string_view redis_history_id,
                                    lease_term term) const {
  if (confirmed_ && has_lost_commits(*confirmed_, stored)) return false;
  if (is_same_redis(stored, redis_history_id)) return true;
  return last_written_ && last_written_->term == term && is_same_commit(last_written_->checkpoint, stored);
}

}  // namespace windlass::pipeline
