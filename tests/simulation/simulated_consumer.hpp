// An application that stores its cursor atomically with its effects, and the process that reads for it with a
// `cursor_reader`. The commands with which `subscription_cursor` saves a durable subscription are modelled.
#pragma once

#include "runtime/client/cursor_reader.hpp"
#include "tests/simulation/consumer_checker.hpp"

namespace windlass::test {

class simulated_consumer {
 public:
  /// `run_other_clients` advances the indexers. It is sometimes called between two commands.
  simulated_consumer(environment& shared_environment, std::function<void()> run_other_clients);
  simulated_consumer(const simulated_consumer&) = delete;
  simulated_consumer& operator=(const simulated_consumer&) = delete;
  /// Deletes the subscription.
  ~simulated_consumer();

  void run_step();

  /// The cursor has expired for a valid reason.
  bool has_expired() const { return has_expired_; }
  bool has_converged() const;
  std::string describe_state() const;

 private:
  struct unsaved_progress {
    simulated_redis::bookmark bookmark;
    std::optional<client::retention> needed;
  };

  void start_process();
  void crash_process();
  client::chain_cursor load_cursor();
  void record_resolution(const client::chain_cursor& position);
  void read_page();
  void deliver_event(const client::event& next_event);
  /// Fails unless the index has replaced the block of the cursor.
  void check_restart_fork(std::uint32_t last_valid_block);
  void store_cursor(const client::chain_cursor& position);
  void record_progress();
  void save_progress();
  void handle_error(const operation_error& error);
  void check_expiry(const operation_error& error);
  bool draw_fault(std::size_t count) { return environment_.are_faults_enabled && environment_.draw_one_in(count); }

  environment& environment_;
  simulated_redis& redis_ = environment_.redis;
  std::function<void()> run_other_clients_;
  const std::string name_ = environment_.make_token();
  const client::finality mode_ = environment_.draw_one_in(3) ? client::finality::irreversible : client::finality::head;
  const bool is_durable_ = environment_.draw_one_in(2);
  const bool has_action_filter_ = environment_.draw_one_in(4);
  /// Like a client of `serve`, it also stores cursors that come without an event, and its reader outlives an outage.
  const bool is_api_client_ = environment_.draw_one_in(2);
  const std::size_t events_per_crash_ = 5 + get_random_below(environment_.random, 100);

  // The application's database.
  std::string stored_cursor_;
  std::optional<consumer_checker> checker_;

  // The process.
  std::optional<client::cursor_reader> reader_;
  std::optional<unsaved_progress> unsaved_progress_;
  std::uint64_t redis_restart_count_ = 0;
  std::int64_t restart_step_ = environment_.step_count + get_random_below(environment_.random, 1500);

  // For the checks.
  client::start_point start_;
  bool has_raced_ = false;              ///< Other clients have run during this step.
  bool has_retained_position_ = false;  ///< The group has been created before its entries were trimmed.
  bool has_expired_ = false;
};

}  // namespace windlass::test
