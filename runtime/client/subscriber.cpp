#include "runtime/client/subscriber.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"
#include "runtime/client/filters.hpp"
#include "runtime/client/registration.hpp"

namespace windlass::client {
namespace {

constexpr milliseconds standby_poll_interval{500};
constexpr milliseconds min_lock_ttl{100};
constexpr milliseconds shutdown_timeout{2000};

}  // namespace

subscriber::subscriber(model::redis_options redis_options, const redis::key_set& keys, options consumer_options,
                       group_reader::log_callback log_event)
    : redis_options_{std::move(redis_options)},
      options_{std::move(consumer_options)},
      log_event_{std::move(log_event)},
      subscription_{keys, options_.subscription_id},
      lock_{subscription_.lock_key, options_.lock_ttl},
      group_reader_{subscription_, options_.start,
                    [this](log::event_id id, const std::string& line) { log(id, line); }},
      metrics_{subscription_.id},
      subscription_cursor_{subscription_, options_, lock_.token} {
  for (const auto& event_filter : options_.filters) validate_filter(event_filter);
  if (options_.max_attempts == 0) throw operation_error{error_kind::refused, "max_attempts must be at least 1"};
  if (options_.lock_ttl < min_lock_ttl)
    throw operation_error{error_kind::refused, "lock_ttl must be at least {} ms", min_lock_ttl.count()};
}

void subscriber::run(const handler& handle) {
  try {
    run_with_reconnection(handle);
  } catch (...) {
    release_subscription();
    throw;
  }
  release_subscription();
}

void subscriber::run_with_reconnection(const handler& handle) {
  std::string last_error_message;
  for (bool is_retry = false;; is_retry = true) {
    try {
      if (is_retry) cancellation_->sleep(reconnect_delay);
      cursor_reader_.reset();
      if (unsaved_progress_) unsaved_progress_->after_id.reset();  // Redis may now have another stream.
      redis::connection redis{redis_options_, cancellation_};
      acknowledge_events(redis);
      register_subscription(redis, subscription_, options_);
      const lock_renewer renewer{redis_options_, lock_, await_lock(redis)};
      if (!is_reading_by_cursor()) group_reader_.open_group(redis);
      metrics_.set_active(true);
      if (!last_error_message.empty()) {
        last_error_message.clear();
        log(log::event_id{"consumer_resumed"}, "is active again");
      }
      if (options_.after_acquiring_lock) options_.after_acquiring_lock();
      try {
        const active_session session{.redis = redis, .renewer = renewer, .handle = handle};
        return is_reading_by_cursor() ? consume_by_cursor(session) : consume_pages(session);
      } catch (...) {
        flush_effects(renewer);
        throw;
      }
    } catch (const operation_error& cause) {
      metrics_.set_active(false);
      if (cause.kind == error_kind::interrupted) return;
      if (cause.kind != error_kind::lease_lost && !is_outage(cause)) throw;
      if (last_error_message != cause.message) {
        last_error_message = cause.message;
        log(log::event_id{"consumer_interrupted", get_error_code(cause.kind)}, cause.message);
      }
    }
  }
}

steady::time_point subscriber::await_lock(redis::connection& redis) {
  const auto wait_start_time = steady::now();
  // If Redis loses the lock, its holder continues to handle events until the lock would have expired. This is possible
  // after a reconnection, or when Redis has also lost `marker_key`. The standby then waits for one TTL, so that the
  // holder can acquire the lock again.
  const auto marker_key = subscription_.standby_key_prefix + lock_.token;
  auto earliest_takeover_time = is_standby_ ? wait_start_time + lock_.ttl : wait_start_time;
  for (bool has_waited = false;; has_waited = true) {
    const auto request_time = steady::now();
    if (has_waited && redis.call({"EXISTS", marker_key}).number == 0) earliest_takeover_time = request_time + lock_.ttl;
    if (request_time >= earliest_takeover_time && lock_.try_acquire(redis)) {
      if (is_standby_) {
        is_standby_ = false;
        log(log::event_id{"lock_acquired"}, "took over the lock");
      }
      return request_time;
    }
    is_standby_ = true;
    redis.call({"SET", marker_key, "", "PX", std::to_string(lock_.ttl.count())});
    if (!is_reading_by_cursor()) group_reader_.track_position(redis);
    const auto holder = redis.call({"GET", lock_.key}).text;
    if (!holder.empty()) earliest_takeover_time = request_time;
    if (options_.lock_timeout && request_time - wait_start_time >= *options_.lock_timeout)
      throw operation_error{error_kind::refused, "timed out waiting for the lock of {}, which is held by {}",
                            subscription_.id, holder};
    if (!has_waited)
      log(log::event_id{"consumer_standby"}, fmt::format("is a standby because {} holds the lock", holder));
    cancellation_->sleep(std::min(standby_poll_interval, lock_.ttl / 4));
  }
}

void subscriber::consume_pages(const active_session& session) {
  for (bool has_more_entries = false;;) {
    if (!has_more_entries) sync_progress(session);  // Another client may have acquired the lock during the wait.
    auto page = sync_progress_and_read_page(session);
    has_more_entries = !page || !page->entries.empty();
    if (!page) continue;
    auto& [origin, entries] = *page;
    fork_history_.reset();
    listed_forks_.reset();
    remaining_entry_count_ = entries.size();
    metrics_.set_pending_count(remaining_entry_count_);
    if (entries.empty() && !options_.follow) return;
    if (entries.empty()) group_reader_.wait_for_entries(session.redis, format_block_timeout(redis_options_));
    for (auto& entry : entries) {
      process_entry(session, origin, entry);
      group_reader_.mark_entry_handled(origin, std::move(entry.items[0].text));
      --remaining_entry_count_;
    }
  }
}

/// Calls `before_acknowledging`. Returns false without calling it if the lock may have expired, because another
/// consumer may be writing the same state. The handled events then stay pending.
bool subscriber::flush_effects(const lock_renewer& renewer) {
  const auto discard_progress = [this] {
    group_reader_.discard_acknowledgements();
    cursor_reader_.reset();
    current_entry_.handled_event_count = 0;
    unacknowledged_event_count_ = 0;
  };
  if (std::exchange(has_unflushed_effects_, false) && options_.before_acknowledging) {
    if (!renewer.is_lock_valid(steady::now())) {
      discard_progress();
      return false;
    }
    try {
      options_.before_acknowledging();
    } catch (...) {
      discard_progress();
      throw;
    }
  }
  if (cursor_reader_) record_cursor_progress();
  return true;
}

void subscriber::send_acknowledgements(redis::connection& redis) {
  if (unsaved_progress_) subscription_cursor_.save_progress(redis, *std::exchange(unsaved_progress_, std::nullopt));
  if (current_entry_.handled_event_count > 0)
    group_reader_.mark_entry_partially_handled((*current_entry_.entry)[0].text, current_entry_.handled_event_count);
  group_reader_.send_acknowledgements(redis);
}

void subscriber::await_acknowledgements(redis::connection& redis) {
  group_reader_.await_acknowledgements(redis);
  metrics_.on_events_acknowledged(unacknowledged_event_count_);
  unacknowledged_event_count_ = 0;
  metrics_.set_pending_count(remaining_entry_count_);
  metrics_.publish_counts();
}

void subscriber::acknowledge_events(redis::connection& redis) {
  send_acknowledgements(redis);
  await_acknowledgements(redis);
}

/// Acknowledges the handled events, and verifies that this client still holds the lock.
void subscriber::sync_progress(const active_session& session) {
  begin_progress_sync(session);
  end_progress_sync(session);
}

/// Uses one round trip per page, because each round trip may be delayed by a commit of the indexer.
std::optional<entry_page> subscriber::sync_progress_and_read_page(const active_session& session) {
  begin_progress_sync(session);
  group_reader_.send_page_request(session.redis, lock_.token);
  end_progress_sync(session);
  return group_reader_.receive_page(session.redis);
}

void subscriber::begin_progress_sync(const active_session& session) {
  if (!flush_effects(session.renewer)) throw_lock_lost();
  send_acknowledgements(session.redis);
  if (!session.renewer.is_lock_valid(steady::now())) throw_lock_lost();
  session.redis.send({"GET", lock_.key});
}

void subscriber::end_progress_sync(const active_session& session) {
  await_acknowledgements(session.redis);
  if (session.redis.receive().text != lock_.token) throw_lock_lost();
  last_sync_time_ = steady::now();
}

/// Uses a new connection, because cancellation can interrupt the main connection in the middle of a command.
void subscriber::release_subscription() {
  metrics_.set_active(false);
  cursor_reader_.reset();
  auto shutdown_options = redis_options_;
  shutdown_options.timeout = std::min(shutdown_options.timeout, shutdown_timeout);
  try {
    redis::connection redis{shutdown_options};
    const auto release_page_and_lock = [&] {
      group_reader_.release_unhandled_entries(redis, lock_.token);
      lock_.release(redis);
    };
    try {
      acknowledge_events(redis);
      if (failure_ && !failure_->is_temporary && failure_->failure_count == 0)
        failure_->failure_count = increment_failure_count(redis, subscription_, failure_->event_id);
    } catch (...) {
      ignore_errors(release_page_and_lock);
      throw;
    }
    release_page_and_lock();
  } catch (const operation_error& cause) {
    if (!is_outage(cause) && cause.kind != error_kind::lease_lost) throw;
    log(log::event_id{"acknowledgement_failed"},
        fmt::format("could not acknowledge the last events, so they may be delivered again: {}", cause.message));
  }
}

void subscriber::log(log::event_id id, const std::string& line) const {
  const auto text = escape_unprintable(fmt::format("subscription {}: {}", subscription_.id, line));
  if (log_event_) return log_event_(id, text);
  if (options_.log) return options_.log(text);
  std::fputs(("windlass: " + text + '\n').c_str(), stderr);
}

}  // namespace windlass::client
