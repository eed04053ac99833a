// The state of an index at one instant: everything that finality and cursors depend on, except the entries.
#pragma once

#include <memory>
#include <vector>

#include "runtime/client/chain_cursor.hpp"
#include "runtime/model/checkpoint_record.hpp"

namespace windlass::client {

/// The fork entries of a stream. An entry is orphaned if a later fork goes below its block.
class fork_table {
 public:
  struct fork {
    entry_number id = 0;
    std::uint32_t block_num = UINT32_MAX;  ///< The last block that remains valid.
  };

  explicit fork_table(std::vector<fork> forks);

  /// Returns the last of the forks after `entry_id` that keep the fewest blocks, or a default `fork` if there is none.
  fork find_deepest_after(entry_number entry_id) const;

 private:
  /// Only the forks that no later fork supersedes, so both fields increase.
  std::vector<fork> forks_;
};

struct index_snapshot {
  /// The indexer's record of the newest entry that it has removed.
  struct trimmed_entry {
    entry_number id = 0;
    std::optional<digest> block_id;  ///< For a fork, the id of the first replacement block.
    std::int64_t removed_count = 0;  ///< The stream's `removed_count` at that time.
  };
  struct inputs {
    digest chain_id{};
    bool is_job = false;
    std::optional<model::checkpoint_record> checkpoint;
    stream_state stream;
    entry_number trim_boundary = 0;
    std::optional<trimmed_entry> last_trimmed;
    std::shared_ptr<const fork_table> forks;
  };

  explicit index_snapshot(const inputs& stored);

  /// Whether entry ids and blocks of `other` have the same meaning in this snapshot.
  bool has_same_history(const index_snapshot& other) const {
    return is_ready == other.is_ready && history_id == other.history_id;
  }

  bool continues(const index_snapshot& previous) const {
    return has_same_history(previous) && commit_count >= previous.commit_count && last_id >= previous.last_id;
  }
  /// Whether every entry after `after_id` is in the stream, given that they were at `verified_removed_count`.
  bool has_entries_after(entry_number after_id, std::int64_t verified_removed_count) const {
    return removed_through_id <= after_id || removed_count == verified_removed_count;
  }

  digest chain_id;
  index_scope scope;
  /// False until the first commit of a generation, and if the stream was deleted. The block numbers are then 0.
  bool is_ready = false;
  /// Changes when the index is reset, rebuilt or rolled back, or moves to another Redis server.
  std::string history_id;
  std::uint64_t commit_count = 0;

  std::uint32_t first_block = 0;
  bool is_adopted = false;
  bool starts_with_snapshot = false;
  /// Both numbers include a partially published state snapshot.
  std::uint32_t head_block = 0, irreversible_block = 0;
  bool is_head_complete = true;
  bool is_at_stop_block = false;  ///< The block `stop.after` has been published.
  bool is_finished = false;       ///< A job has published its last block.

  entry_number last_id = 0;
  std::int64_t removed_count = 0;
  /// The stream has no gap after this id. It is exact if `last_trimmed` is set, and otherwise an upper bound.
  entry_number removed_through_id = 0;
  /// Unset if nothing was removed, or if another program has removed entries since.
  std::optional<trimmed_entry> last_trimmed;
  std::shared_ptr<const fork_table> forks;
};

using snapshot_ptr = std::shared_ptr<const index_snapshot>;

}  // namespace windlass::client
