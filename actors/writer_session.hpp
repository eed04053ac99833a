// One epoch's connection to Redis, with its fence. It performs the I/O that `pipeline::leader_election` requests.
#pragma once

#include "config/settings.hpp"
#include "runtime/model/epoch.hpp"
#include "runtime/redis/commit_writer.hpp"
#include "runtime/redis/group_tracker.hpp"
#include "runtime/source/standby_monitor.hpp"

namespace windlass::actors {

/// The calls block, and come from the commit thread. After an error the state of Redis is unknown, so the session
/// must not be used again.
class writer_session {
 public:
  /// Called on the commit thread.
  struct commit_observer {
    std::function<void()> on_sent;  ///< Called before the EXEC is written.
    std::function<void(steady::time_point start_time)> on_completed;
  };

  /// `node` is the progress of the node that this epoch has connected to. Does no I/O.
  writer_session(const config::settings& settings, redis::lease lease, model::node_progress node,
                 redis::group_tracker& groups);

  /// Connects and reads the index. Throws if it does not match `identity`, or if parser2 is still writing it.
  model::stored_index open_index(model::index_identity identity);
  void check_leader_filter();
  model::lease_attempt acquire_lease();
  model::stored_index read_index();
  std::optional<model::checkpoint_record> poll_as_standby(const std::optional<model::journal_note>& note);
  void preempt_leader(const model::journal_note& note);
  /// Journals the plan and loads its ABIs. Throws the plan's error, if it has one.
  model::recovered_index apply_plan(model::recovery_plan plan);

  /// Completes the previous commit, and leaves this one executing.
  void send_commit(const model::commit& commit, commit_observer observer);
  void complete_commit();

  /// Dropping the connection discards a transaction that is still open.
  void close();
  /// Safe on any thread.
  cancellation_event& get_cancellation() const { return *cancellation_; }

 private:
  void write_journal(const model::journal_note& note);

  const config::settings& settings_;
  redis::lease lease_;
  redis::group_tracker& groups_;
  const cancellation_ptr cancellation_ = std::make_shared<cancellation_event>();
  std::optional<redis::connection> redis_;
  model::index_identity identity_;

  std::optional<sources::standby_monitor> standby_monitor_;
  std::optional<model::checkpoint_record> last_checkpoint_;
  steady::time_point last_advertised_time_;

  std::optional<redis::commit_writer> writer_;
  std::function<void()> on_commit_completed_;
};

}  // namespace windlass::actors
