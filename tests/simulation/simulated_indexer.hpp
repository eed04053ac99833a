// One indexer process. It runs the same four state machines as the actors do, and performs their actions on the
// simulated environment. Each mailbox and each I/O thread is a queue, and a step runs one task of a random queue.
#pragma once

#include <set>

#include "runtime/pipeline/commit_scheduler.hpp"
#include "runtime/pipeline/decode_coordinator.hpp"
#include "runtime/pipeline/epoch_controller.hpp"
#include "runtime/pipeline/leader_election.hpp"
#include "tests/simulation/node_connection.hpp"

namespace windlass::test {

class simulated_indexer {
 public:
  explicit simulated_indexer(environment& shared_environment);
  simulated_indexer(const simulated_indexer&) = delete;
  simulated_indexer& operator=(const simulated_indexer&) = delete;
  ~simulated_indexer() { close_session(); }

  void run_step();

  // Faults.
  void fail_epoch(error_kind kind);
  void disconnect_decoder_host();
  void hide_forks();
  void set_nodes_reachable(bool is_reachable);

  const std::string& get_holder() const { return holder_; }
  /// Set once the process has exited.
  const std::optional<error_or<>>& get_exit_result() const { return exit_result_; }
  /// Returns whether this process has committed to the index of `checkpoint`, or has read it as a standby.
  bool has_seen_index(const model::checkpoint_record& checkpoint) const;

 private:
  using controller = pipeline::epoch_controller;
  using election = pipeline::leader_election;
  using scheduler = pipeline::commit_scheduler;
  using coordinator = pipeline::decode_coordinator;
  using task = std::function<void()>;

  static constexpr coordinator::host_id host_count = 3;

  enum queue_id : std::uint8_t {
    supervisor,
    reader,
    pool,
    publisher,
    checkpointer,
    commit_thread,
    lease_thread,
    fetch_thread,
    poll_thread,
    queue_count
  };

  /// The counterpart of `actors::writer_session`.
  struct redis_session {
    model::epoch_number epoch = 0;
    std::uint64_t redis_restart_count = 0;
    std::string fence;
    bool is_cancelled = false;
  };

  void post(queue_id queue, task next_task) { queues_.at(queue).push_back(std::move(next_task)); }
  /// Posts `handler` to `mailbox`. It calls a state machine and returns the actions, which are then executed.
  void send(queue_id mailbox, auto handler) {
    post(mailbox, [this, handler = std::move(handler)] { dispatch(handler()); });
  }
  void dispatch(auto actions) {
    for (auto& action : actions)
      std::visit([this](auto& typed_action) { this->execute(std::move(typed_action)); }, action);
  }
  void dispatch(controller::action_list actions);
  void schedule_at_step(std::int64_t due_step, task next_task);
  void send_heartbeat();
  void send_failure(model::epoch_number epoch, const operation_error& error);
  void send_tick();

  // simulated_indexer.cpp
  void execute(controller::connect_to_node action);
  void execute(const controller::open_index& action);
  void execute(const controller::probe_position& action);
  void execute(const controller::recover_index& action);
  void execute(const controller::start_pipeline& action);
  void execute(controller::disconnect_from_node);
  void execute(controller::abort_epoch abort);
  void execute(const controller::schedule_retry& retry);
  void execute(const controller::shut_down& shutdown);
  void execute(const controller::report_standby&) {}
  void read_from_node();

  // simulated_checkpointer.cpp
  void execute(const election::open_index&);
  void execute(election::check_leader_filter);
  void execute(election::acquire_lease);
  void execute(election::read_index);
  void execute(const election::poll_as_standby&);
  void execute(const election::preempt_leader&);
  void execute(const election::apply_plan& action);
  void execute(const election::renew_lease& action);
  void execute(const election::reacquire_lease& action);
  void execute(const election::publish_status&);
  void execute(const election::hand_over_lease& action);
  void execute(election::schedule_poll);
  void execute(const election::report_election& report);
  void execute(election::report_lease_lost report);
  void execute(const election::report_standby_found& report);
  void run_in_session(std::function<void(redis_session&)> job);
  void run_renewal_step(task job);
  void write_commit(const std::shared_ptr<const model::commit>& commit);
  void close_session();
  void refresh_groups();

  // simulated_pipeline.cpp
  void execute(coordinator::send_job action);
  void execute(const coordinator::resolve_abis& request);
  void execute(const coordinator::publish_batch& action);
  void execute(const coordinator::end_input& end);
  void execute(coordinator::evict_host eviction);
  void execute(coordinator::report_pool_size) {}
  void execute(const scheduler::send_commit& action);
  void execute(const scheduler::report_commit& action);
  void execute(const scheduler::poll_backlog& options);
  void execute(scheduler::schedule_poll);
  void execute(const scheduler::report_backpressure&) {}
  void execute(const scheduler::end_epoch& end);
  void add_decoder_host();
  void send_input_ended(model::epoch_number epoch, std::uint64_t seq, const error_or<>& result);
  model::resolved_abis fetch_abis(const model::missing_abis& missing_abis);

  environment& environment_;
  const std::string holder_ = environment_.make_token();
  std::array<std::deque<task>, queue_count> queues_;
  /// Timers and decoders, which finish in any order.
  std::vector<task> unordered_tasks_;
  std::optional<error_or<>> exit_result_;

  controller controller_;
  model::phase reported_phase_ = model::phase::connecting;
  const std::size_t first_node_index_ = get_random_below(environment_.random, 2);
  bool are_nodes_reachable_ = true;

  std::optional<node_connection> connection_;
  model::epoch_number reader_epoch_ = 0;
  std::uint64_t batch_count_ = 0;

  election election_;
  std::shared_ptr<redis_session> session_;
  std::shared_ptr<pending_exec> awaited_exec_;  // Blocks the commit thread.
  std::optional<model::checkpoint_record> last_seen_checkpoint_;
  std::set<std::string> group_names_;  // The counterpart of `redis::group_tracker`.

  coordinator coordinator_{environment_.abi_cache, true};
  std::map<coordinator::host_id, model::abi_catalogs> host_catalogs_;
  coordinator::host_id last_host_id_ = 0;
  std::shared_ptr<const model::recovery_plan> plan_;

  scheduler scheduler_;
  std::uint64_t poll_restart_count_ = 0;  // The Redis restart count when the poll thread connected.
  // For `injected_bug::success_hides_failure`: the epoch and the sequence number at which a decoding failure ended the
  // input, and those at which the reader then reported success.
  std::pair<model::epoch_number, std::uint64_t> last_failure_;
  std::pair<model::epoch_number, std::uint64_t> overwriting_success_;
};

}  // namespace windlass::test
