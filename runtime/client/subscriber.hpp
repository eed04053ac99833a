// Implements the public `consumer`: acquires the subscription's lock, and delivers events to the handler in order.
#pragma once

#include "runtime/client/consumer_metrics.hpp"
#include "runtime/client/dead_letters.hpp"
#include "runtime/client/entry_reader.hpp"
#include "runtime/client/fork_history.hpp"
#include "runtime/client/fork_list.hpp"
#include "runtime/client/subscription_cursor.hpp"
#include "runtime/client/subscription_lock.hpp"

namespace windlass::client {

class subscriber {
 public:
  /// Throws a `refused` error for invalid options.
  /// If `log_event` is set, it receives the log lines instead of `consumer_options.log`.
  subscriber(model::redis_options redis_options, const redis::key_set& keys, options consumer_options,
             group_reader::log_callback log_event = {});

  void run(const handler& handle);
  void stop() { cancellation_->cancel(); }
  std::string format_metrics() const { return metrics_.format_text(); }
  /// The number of events and unreadable entries that this consumer has stored as dead letters.
  std::size_t get_dead_letter_count() const { return dead_letter_count_; }

 private:
  /// References that are valid only while the connection is open and the lock is held.
  struct active_session {
    redis::connection& redis;
    const lock_renewer& renewer;
    const handler& handle;
  };
  /// The progress within the entry that is being handled.
  struct entry_progress {
    entry_page::entry_origin origin = entry_page::entry_origin::unread;
    const redis::reply* entry = nullptr;  ///< Null if the event comes from `cursor_reader_`.
    std::size_t handled_event_count = 0;
  };
  /// Outlives the connection, which may have dropped while the handler ran.
  struct handler_failure {
    std::string event_id;
    std::string cause;
    bool is_temporary = false;
    std::int64_t failure_count = 0;  ///< The event's failure count in Redis. 0 until this failure has been added.
  };

  void run_with_reconnection(const handler& handle);
  steady::time_point await_lock(redis::connection& redis);
  void consume_pages(const active_session& session);
  bool is_reading_by_cursor() const { return options_.load_cursor || options_.finality == finality::irreversible; }
  void consume_by_cursor(const active_session& session);
  void deliver_replays(const active_session& session);
  void deliver_cursor_events(const active_session& session);
  void record_cursor_progress();
  std::string load_application_cursor();
  bool is_already_stored(const event& stream_event);
  void process_entry(const active_session& session, entry_page::entry_origin origin, redis::reply& entry);
  bool load_entry(const active_session& session, const redis::reply& entry);
  bool verify_pending(const active_session& session, const std::string& entry_id);
  bool verify_replay(const active_session& session, const event& replayed_event);
  void deliver_event(const active_session& session, const event& stream_event);
  std::optional<handler_failure> invoke_handler(const active_session& session, const event& stream_event);
  std::string get_current_entry_id() const;
  std::string get_event_id(const event& stream_event);
  void store_failed_event(const active_session& session, dead_letter letter, std::size_t partial_event_count);
  void move_to_dead_letters(const active_session& session, dead_letter letter, std::size_t partial_event_count);
  bool flush_effects(const lock_renewer& renewer);
  void send_acknowledgements(redis::connection& redis);
  void await_acknowledgements(redis::connection& redis);
  void acknowledge_events(redis::connection& redis);
  void sync_progress(const active_session& session);
  std::optional<entry_page> sync_progress_and_read_page(const active_session& session);
  void begin_progress_sync(const active_session& session);
  void end_progress_sync(const active_session& session);
  void release_subscription();
  void log(log::event_id id, const std::string& line) const;

  model::redis_options redis_options_;
  options options_;
  group_reader::log_callback log_event_;
  subscription subscription_;
  subscription_lock lock_;
  group_reader group_reader_;
  entry_reader entry_reader_;
  consumer_metrics metrics_;
  cancellation_ptr cancellation_ = std::make_shared<cancellation_event>();

  subscription_cursor subscription_cursor_;
  std::optional<cursor_reader> cursor_reader_;  ///< Set while this consumer is active and reads by cursor.
  std::string delivered_cursor_;
  std::optional<cursor_progress> unsaved_progress_;  ///< Its effects have been flushed.

  entry_progress current_entry_;
  std::optional<handler_failure> failure_;
  std::optional<fork_history> fork_history_;  ///< Read at a page's first replay, so it is newer than the page.
  /// Read once per page of pending entries. A fork that is listed later cannot be acknowledged before that page.
  std::optional<std::vector<listed_fork>> listed_forks_;
  std::size_t dead_letter_count_ = 0;
  std::uint32_t mandatory_failure_count_ = 0;  ///< Of an event that cannot become a dead letter.
  std::size_t unacknowledged_event_count_ = 0;
  std::size_t remaining_entry_count_ = 0;
  bool has_unflushed_effects_ = false;
  bool is_standby_ = false;
  steady::time_point last_sync_time_;
};

}  // namespace windlass::client
