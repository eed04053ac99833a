// The part of `subscriber` that passes one entry's events to the handler, retries them and stores dead letters.
#include <algorithm>

#include "runtime/client/pending_order.hpp"
#include "runtime/client/subscriber.hpp"

namespace windlass::client {
namespace {

constexpr milliseconds max_retry_delay{60'000};
/// Limits the number of events that are delivered again after a crash when the handler is slow.
constexpr milliseconds acknowledgement_interval{100};

milliseconds get_retry_delay(std::int64_t failure_count, milliseconds initial_delay) {
  const auto exponent = std::clamp<std::int64_t>(failure_count - 1, 0, 16);
  return std::min(std::min(initial_delay, max_retry_delay) * (1 << exponent), max_retry_delay);
}

}  // namespace

void subscriber::process_entry(const active_session& session, entry_page::entry_origin origin, redis::reply& entry) {
  const auto& target_subscription = entry[1].get_field(replay_field);
  const bool is_replay = !target_subscription.is_nil();
  if (is_replay && target_subscription.text != subscription_.id) return;

  const auto& entry_id = entry[0].text;
  current_entry_ = {.origin = origin,
                    .entry = &entry,
                    .handled_event_count = origin == entry_page::entry_origin::pending
                                               ? group_reader_.get_handled_event_count(entry_id)
                                               : 0};
  try {
    if (load_entry(session, entry) &&
        (origin != entry_page::entry_origin::pending || is_replay || verify_pending(session, entry_id))) {
      const auto& events = entry_reader_.get_events();
      for (; current_entry_.handled_event_count < events.size(); ++current_entry_.handled_event_count) {
        auto next_event = events[current_entry_.handled_event_count];
        next_event.replayed = is_replay;
        if (options_.load_cursor) next_event.cursor = delivered_cursor_;
        if (!is_replay && !group_reader_.advance_to_event(next_event)) continue;
        metrics_.on_event_consumed();
        const bool should_deliver = is_replay ? verify_replay(session, next_event)
                                              : entry_reader_.matches_filters(next_event, options_.filters);
        if (should_deliver) deliver_event(session, next_event);
        ++unacknowledged_event_count_;
      }
    }
  } catch (...) {
    if (current_entry_.handled_event_count > 0)
      group_reader_.mark_entry_partially_handled(entry_id, current_entry_.handled_event_count);
    current_entry_ = {};
    throw;
  }
  current_entry_ = {};
}

/// Returns false if the entry contains no event and was stored as a dead letter.
bool subscriber::load_entry(const active_session& session, const redis::reply& entry) {
  const auto& entry_id = entry[0].text;
  if (entry[1].is_nil())
    throw_gap_error(session.redis, subscription_,
                    fmt::format("the pending entry {} was removed from the stream before it was handled", entry_id));
  const auto result = try_invoke([&] { entry_reader_.load_entry(entry); });
  if (result) return true;
  if (entry[1].get_field(redis::json_field).text.starts_with(R"({"kind":"fork")") ||
      is_listed_fork(session.redis, subscription_.index_keys, entry_id))
    throw_gap_error(session.redis, subscription_,
                    fmt::format("the fork in entry {} is unreadable ({})", entry_id, result.error().message));
  store_failed_event(session, make_unreadable_dead_letter(entry, result.error().message), 0);
  return false;
}

/// Returns false if the entry was left pending and its block has been rolled back since.
bool subscriber::verify_pending(const active_session& session, const std::string& entry_id) {
  const auto& first_event = entry_reader_.get_events().front();
  if (first_event.kind == event_kind::fork && has_acknowledged_later_entry(session.redis, subscription_, entry_id))
    throw_gap_error(
        session.redis, subscription_,
        fmt::format("another client left the fork in entry {} pending and acknowledged later entries, so it "
                    "cannot be applied in order. Remove the events above block {} that precede it",
                    entry_id, first_event.block_num));
  if (first_event.kind == event_kind::fork) return true;
  if (!listed_forks_) listed_forks_ = read_listed_forks(session.redis, subscription_.index_keys);
  if (!is_orphaned_by_acknowledged_fork(session.redis, subscription_, *listed_forks_, entry_id, first_event.block_num))
    return true;
  log(log::event_id{"pending_entry_orphaned"},
      fmt::format("skipped the pending entry {}: a fork that was acknowledged has rolled back block {}", entry_id,
                  first_event.block_num));
  return false;
}

/// Returns false if the event may have been rolled back since it was replayed, and stores it as a dead letter again. A
/// fork that arrives after this check is delivered after the event, so it rolls the event back normally.
bool subscriber::verify_replay(const active_session& session, const event& replayed_event) {
  const auto& entry = *current_entry_.entry;
  if (!fork_history_) fork_history_.emplace(session.redis, subscription_.index_keys);
  const auto status = fork_history_->get_status(session.redis, {.json = replayed_event.json,
                                                                .valid_at = entry[1].get_field(valid_at_field).text,
                                                                .entry_id = entry[0].text,
                                                                .is_replay = true});
  if (status == branch_status::canonical) return true;
  const auto event_id = get_event_id(replayed_event);
  const auto cause = fmt::format("a fork {} rolled back block {}",
                                 status == branch_status::orphaned ? "has" : "may have", replayed_event.block_num);
  move_to_dead_letters(session, {.event_id = event_id, .json = std::string{replayed_event.json}, .last_error = cause},
                       0);
  log(log::event_id{"replay_rejected"},
      fmt::format("the replay of {} was returned to the dead letters: {}", event_id, cause));
  return false;
}

void subscriber::deliver_event(const active_session& session, const event& stream_event) {
  metrics_.on_event_matched(stream_event.kind);
  if (failure_ && failure_->event_id != get_event_id(stream_event)) failure_.reset();
  bool may_have_failed = current_entry_.origin != entry_page::entry_origin::unread;
  for (std::int64_t attempt_count = 1;; ++attempt_count) {
    if (!failure_) failure_ = invoke_handler(session, stream_event);
    if (!failure_) break;
    may_have_failed = true;
    auto& [event_id, cause, is_temporary, failure_count] = *failure_;
    if (!is_temporary && failure_count == 0)
      failure_count = increment_failure_count(session.redis, subscription_, event_id);
    if (failure_count >= options_.max_attempts) {
      const auto handled_count = current_entry_.handled_event_count + 1;
      store_failed_event(
          session,
          {.event_id = event_id,
           .json = std::string{stream_event.json},
           .failure_count = failure_count,
           .last_error = cause},
          current_entry_.entry != nullptr && handled_count < entry_reader_.get_events().size() ? handled_count : 0);
      failure_.reset();
      return;
    }
    const auto message = is_temporary ? fmt::format("event {} failed, and stays pending: {}", event_id, cause)
                                      : fmt::format("event {} failed (attempt {} of {}): {}", event_id, failure_count,
                                                    options_.max_attempts, cause);
    log(log::event_id{"handler_failed"}, message);
    const auto delay = get_retry_delay(std::max(failure_count, attempt_count), options_.retry_pause);
    failure_.reset();
    sync_progress(session);
    cancellation_->sleep(delay);
    if (is_already_stored(stream_event)) break;
  }
  mandatory_failure_count_ = 0;
  if (may_have_failed) group_reader_.clear_failures(get_event_id(stream_event));
}

std::optional<subscriber::handler_failure> subscriber::invoke_handler(const active_session& session,
                                                                      const event& stream_event) {
  cancellation_->throw_if_cancelled();
  auto start_time = steady::now();
  if (start_time - last_sync_time_ >= acknowledgement_interval) {
    sync_progress(session);
    start_time = steady::now();
  }
  if (!session.renewer.is_lock_valid(start_time)) throw_lock_lost();

  std::optional<handler_failure> failure;
  try {
    session.handle(stream_event);
    has_unflushed_effects_ = true;
  } catch (const error&) {
    throw;
  } catch (const temporary_failure& exception) {
    failure = {.cause = exception.what(), .is_temporary = true};
  } catch (const std::exception& exception) {
    failure = {.cause = exception.what()};
  } catch (...) {
    failure = {.cause = "the handler threw an object that is not a std::exception"};
  }
  metrics_.on_handler_finished(stream_event.kind, steady::now() - start_time, failure.has_value());
  if (!failure) return failure;

  failure->event_id = get_event_id(stream_event);
  // Skipping a fork would keep orphaned events permanently, and skipping any event would break exactly-once delivery.
  // These failures are not counted in Redis either, because a parser2 standby would then store a dead letter.
  const bool is_fork = stream_event.kind == event_kind::fork;
  if ((is_fork || options_.load_cursor) && !failure->is_temporary) {
    failure->is_temporary = true;
    if (options_.follow) return failure;
    ++mandatory_failure_count_;
    if (mandatory_failure_count_ >= options_.max_attempts) {
      const auto failure_count = std::exchange(mandatory_failure_count_, 0);
      throw operation_error{error_kind::refused,
                            "the {} {} failed {} times, and stays pending for the next run: {}",
                            is_fork ? "fork" : "event",
                            failure->event_id,
                            failure_count,
                            failure->cause};
    }
  }
  return failure;
}

std::string subscriber::get_current_entry_id() const {
  return current_entry_.entry != nullptr ? (*current_entry_.entry)[0].text
                                         : format_entry_id(cursor_reader_->get_next_entry_id());
}

std::string subscriber::get_event_id(const event& stream_event) {
  const auto id = entry_reader_.read_header(stream_event).id;
  return id.empty() ? get_current_entry_id() : std::string{id};
}

/// Calls `move_to_dead_letters`, and counts and logs the new dead letter.
void subscriber::store_failed_event(const active_session& session, dead_letter letter,
                                    std::size_t partial_event_count) {
  const auto message = fmt::format("{} is now a dead letter: {}", letter.event_id, letter.last_error);
  move_to_dead_letters(session, std::move(letter), partial_event_count);
  metrics_.on_dead_letter_stored();
  ++dead_letter_count_;
  log(log::event_id{"dead_letter_stored"}, message);
}

void subscriber::move_to_dead_letters(const active_session& session, dead_letter letter,
                                      std::size_t partial_event_count) {
  sync_progress(session);  // Storing the dead letter also acknowledges the earlier events of its entry.
  const auto* const entry = current_entry_.entry;
  const bool is_replay = entry != nullptr && !(*entry)[1].get_field(replay_field).is_nil();
  const dead_letter_source source{
      .origin = current_entry_.origin, .entry_id = get_current_entry_id(), .partial_event_count = partial_event_count};
  letter.valid_at = is_replay ? (*entry)[1].get_field(valid_at_field).text : source.entry_id;
  if (!store_dead_letter(session.redis, subscription_, lock_.token, letter, source)) throw_lock_lost();
}

}  // namespace windlass::client
