// The checkpoints that this process has read or written, which show whether Redis may have lost writes.
#pragma once

#include "runtime/model/checkpoint_record.hpp"

namespace windlass::pipeline {

/// Changes whenever this process may have been without the lease. Within one term, no other process has committed.
using lease_term = std::uint64_t;

class commit_history {
 public:
  explicit commit_history(bool is_irreversible_only = false) : is_irreversible_only_{is_irreversible_only} {}

  /// Records a checkpoint that was read from Redis. A checkpoint that shows a loss is ignored, so that the loss can
  /// still be detected later.
  void on_checkpoint_read(const model::checkpoint_record& stored);
  /// Records that recovery has found no lost commits up to `stored`.
  void on_checkpoint_verified(const model::checkpoint_record& stored, lease_term term) {
    last_written_ = {stored, term};
  }
  /// Call before the commit can execute, since its reply may be lost.
  void on_commit_sent(const model::checkpoint_record& checkpoint, lease_term term) {
    last_written_ = {checkpoint, term};
  }
  void on_commit_completed(const model::checkpoint_record& checkpoint) { confirmed_ = checkpoint; }

  /// Returns the newest checkpoint that has been, or may have been, in Redis.
  const model::checkpoint_record* find_newest() const;
  /// Attempts with an unknown outcome are not counted, so that a retry does not supersede another process's rebuild.
  std::uint32_t get_rebuild_count() const { return confirmed_ ? confirmed_->rebuild_count : 0; }
  /// Returns a recorded checkpoint if Redis has lost that entire index. That is the case if `stored` is empty, belongs
  /// to an earlier generation or rebuild, is a copy that predates a later rollback, or was started afterwards by a
  /// process without this history.
  const model::checkpoint_record* find_lost_index(const std::optional<model::checkpoint_record>& stored,
                                                  std::string_view redis_history_id, lease_term term) const;
  /// Returns the checkpoint of a lost index if another process has replaced it with the index `stored`.
  const model::checkpoint_record* find_replaced_index(const model::checkpoint_record& stored) const;
  /// Whether `stored` is provably the last commit that any consumer can have read.
  bool proves_no_loss(const model::checkpoint_record& stored, std::string_view redis_history_id, lease_term term) const;

 private:
  struct written_checkpoint {
    model::checkpoint_record checkpoint;
    lease_term term = 0;
  };

  bool is_index_lost(const model::checkpoint_record& recorded,
                     const std::optional<model::checkpoint_record>& stored) const;

  bool is_irreversible_only_;
  std::optional<model::checkpoint_record> confirmed_;
  std::optional<written_checkpoint> last_written_;
};

}  // namespace windlass::pipeline
