// The consumer behind one API connection. It reads by cursor, tracks the batches that its client has not acknowledged,
// and for a durable subscription holds the lock and retains those batches in Redis.
#pragma once

#include "runtime/base/log.hpp"
#include "runtime/client/subscription_cursor.hpp"
#include "runtime/client/subscription_lock.hpp"

namespace windlass::client {

/// Not thread-safe. No function waits for new events: `cancellation` is woken when there may be some.
class batch_reader {
 public:
  struct settings {
    /// Uses `subscription_id` (empty to retain nothing), `filters`, `start`, `finality` and `lock_ttl`.
    options consumer_options;
    std::string cursor;  ///< Overrides the start point and the subscription's position. May be empty.
    std::function<void(log::event_id, const std::string&)> log_event;
  };
  enum class status : std::uint8_t {
    reading,   ///< Call `read_events` again.
    idle,      ///< Call it after a wake-up, an acknowledgement, or `retry_delay`.
    starting,  ///< As `idle`, but no batch may be sent yet: another consumer has the lock, or Redis is unreachable.
    finished,  ///< A completed job has no more events.
  };
  struct read_result {
    status state = status::idle;
    milliseconds retry_delay{1000};
  };

  /// Throws for an invalid cursor or filter. Does not connect to Redis.
  batch_reader(const model::redis_options& redis_options, const redis::key_set& keys, page_cache& cache,
               settings reader_settings, cancellation_ptr cancellation);
  batch_reader(const batch_reader&) = delete;
  batch_reader& operator=(const batch_reader&) = delete;
  /// Stores the last acknowledgement and releases the lock.
  ~batch_reader();

  /// Passes the events of at most one page to `visit`, until that returns false. It passes none while
  /// `limits::api_unacknowledged_bytes` are unacknowledged. A Redis outage is retried, and any other error is thrown.
  /// If `visit` was called, `finish_batch` must be called next. `visit` may call it too, to end a batch before
  /// the visited event.
  read_result read_events(const std::function<bool(std::string_view json)>& visit);

  /// Whether an empty batch should be sent now: the stream cannot be trimmed until the client acknowledges it.
  bool needs_progress_batch() const;
  /// Whether the cursor has changed since the last batch.
  bool has_progress() const;
  /// Ends a batch whose message has about `byte_count` bytes, and returns its cursor. Not valid while `starting`.
  std::string finish_batch(std::size_t byte_count);
  /// Acknowledges that batch and all earlier ones. Ignores a repeated cursor, and throws `cursor_invalid` for other
  /// text.
  void acknowledge(std::string_view cursor);
  std::size_t get_unacknowledged_bytes() const { return unacknowledged_bytes_; }

  // For the batch that `finish_batch` has just ended.
  std::uint32_t get_head_block() const { return std::max(reader_.get_head_block(), irreversible_block_); }
  std::uint32_t get_irreversible_block() const { return irreversible_block_; }

 private:
  struct sent_batch {
    std::string cursor;
    std::optional<retention> needed;
    std::size_t byte_count = 0;
    bool has_events = false;
  };
  struct durable_state {
    durable_state(const redis::key_set& keys, const options& consumer_options);

    subscription keys;
    subscription_lock lock;
    subscription_cursor stored;
    std::optional<redis::connection> redis;
    std::optional<lock_renewer> renewer;  ///< Set while the lock is held.
    steady::time_point next_save_time;
  };

  read_result read_available_events(const std::function<bool(std::string_view json)>& visit);
  void start_reading(const std::string& cursor);
  bool acquire_lock();
  /// Returns the delay until it should be called again.
  milliseconds save_progress();
  cursor_progress get_acknowledged_progress() const;
  bool is_window_full() const { return unacknowledged_bytes_ >= limits::api_unacknowledged_bytes; }

  model::redis_options redis_options_;
  settings settings_;
  cancellation_ptr cancellation_;
  cursor_reader reader_;
  std::optional<durable_state> durable_;
  bool has_started_ = false;
  bool was_standby_ = false;
  bool has_visited_events_ = false;
  steady::time_point retry_time_;
  std::string last_error_message_;

  std::deque<sent_batch> unacknowledged_;
  std::size_t unacknowledged_bytes_ = 0;
  sent_batch acknowledged_;
  std::string delivered_cursor_;  ///< Of the last acknowledged batch that had events.
  std::uint32_t irreversible_block_ = 0;
};

}  // namespace windlass::client
