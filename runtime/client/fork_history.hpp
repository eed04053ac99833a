// Decides whether a fork has rolled back an event that is to be delivered out of order.
#pragma once

#include "runtime/client/entry_reader.hpp"
#include "runtime/client/stream_state.hpp"
#include "runtime/redis/keys.hpp"

namespace windlass::client {

enum class branch_status : std::uint8_t {
  canonical,
  /// A fork has rolled back the event's block. If the block was published again, the stream contains a new copy of the
  /// event.
  orphaned,
  /// The event has no `valid_at` or was published by parser2, and the entries that determine its status have been
  /// trimmed.
  unknown,
};

struct stored_event {
  std::string_view json;
  /// An entry id at which no fork had rolled the event back. Release 0.1.0 and parser2 do not record it.
  std::string_view valid_at;
  /// The id of the entry that holds this copy. Its timestamp is later than that of the original entry.
  std::string_view entry_id;
  bool is_replay = false;  ///< If true, `valid_at` is the end of the stream at the time of the replay.
};

/// The forks of an index at the time of construction.
class fork_history {
 public:
  fork_history(redis::connection& redis, const redis::key_set& keys);

  branch_status get_status(redis::connection& redis, const stored_event& stored);
  /// The history is complete up to this entry.
  const std::string& get_last_entry_id() const { return stream_state_.last_id; }

 private:
  struct fork_entry {
    entry_number id = 0;
    std::uint32_t block_num = 0;  ///< The last block that remains valid.
  };

  void read_parser2_forks(redis::connection& redis, entry_number after_id);
  bool has_fork_below(std::uint32_t block_num, entry_number after_id) const;
  branch_status compare_with_canonical_branch(redis::connection& redis, const stored_event& stored,
                                              std::uint32_t block_num);

  const redis::key_set& keys_;
  stream_state stream_state_;
  std::vector<fork_entry> forks_;
  /// The blocks below this one were published by parser2, which does not list its forks.
  std::uint32_t first_windlass_block_ = UINT32_MAX;
  entry_number scanned_after_id_;  ///< `forks_` includes parser2's forks after this entry.
  /// The fork list has reached its size limit, and forks up to this block may have been dropped from it.
  std::uint32_t last_unlisted_block_ = 0;
  entry_reader reader_;
  event_scanner scanner_;
};

}  // namespace windlass::client
