// The only writer of events and of the checkpoint. Each commit is one fenced MULTI/EXEC transaction.
#pragma once

#include "runtime/model/commit.hpp"
#include "runtime/redis/lease.hpp"

namespace windlass::redis {

/// The error to report when another program is writing the sync hash.
operation_error make_rival_writer_error(const key_set& keys);

/// To keep Redis busy, a commit's commands are sent while the previous commit is still running. Its EXEC is sent only
/// after that commit has succeeded and its own guard (the precondition queries before MULTI) has passed. After any
/// error the result is unknown: close the connection, write a new fence, and read the index again.
class commit_writer {
 public:
  /// `redis` must be idle. The first commit expects the sync hash to have the contents that this constructor reads.
  commit_writer(connection& redis, const lease& acquired_lease);

  // For each commit, call `queue_commit`, `wait_for_result` (for the previous commit), `check_guard` and
  // `execute_commit`, in that order.
  void queue_commit(const model::commit& commit);
  void check_guard();
  void execute_commit();
  /// Does nothing if no commit is running.
  void wait_for_result();

 private:
  std::string_view get_query_buffer_padding(const model::commit& commit);
  void request_stream_info(const model::commit& commit);
  void queue_entries(const model::commit& commit);
  void queue_checkpoint(const model::commit& commit);
  void queue_command(arguments command);
  void queue_command(const std::vector<std::string>& command);

  connection& redis_;
  key_set keys_;
  std::string fence_;

  // The values that the guard of the queued commit expects.
  std::uint64_t expected_commit_count_ = 0;
  std::string expected_sync_fingerprint_;
  std::string next_sync_fingerprint_;
  std::optional<std::uint64_t> expected_entry_count_;

  std::size_t queued_command_count_ = 0;
  std::size_t running_command_count_ = 0;
  steady::time_point last_padding_time_;
  steady::time_point last_stream_check_time_;
};

}  // namespace windlass::redis
