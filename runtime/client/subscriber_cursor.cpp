// The part of `subscriber` that reads by cursor, for irreversible finality and for exactly-once delivery.
#include "runtime/base/text.hpp"
#include "runtime/client/subscriber.hpp"

namespace windlass::client {

void subscriber::consume_by_cursor(const active_session& session) {
  const auto application_cursor = options_.load_cursor ? load_application_cursor() : "";
  auto& reader = cursor_reader_.emplace(redis_options_, subscription_.index_keys,
                                        cursor_reader::options{.mode = options_.finality, .filters = options_.filters},
                                        cancellation_);
  try {
    const auto progress = subscription_cursor_.load_progress(session.redis, reader.get_index(), application_cursor);
    delivered_cursor_ = progress.delivered_cursor;
    reader.set_cursor(parse_cursor(progress.cursor));
    reader.peek_event();
  } catch (...) {
    cursor_reader_.reset();  // A cursor that cannot be resolved must not create or move the subscription.
    throw;
  }
  for (bool is_first_page = true;; is_first_page = false) {
    sync_progress(session);
    deliver_replays(session);
    if (reader.get_status() != cursor_reader::status::reading && !is_first_page) {
      if (!options_.follow) return;
      reader.wait_for_update();
    }
    // The first event may have failed in an earlier run.
    if (is_first_page) current_entry_ = {.origin = entry_page::entry_origin::pending};
    deliver_cursor_events(session);
  }
}

void subscriber::deliver_replays(const active_session& session) {
  for (;;) {
    session.redis.send({"XRANGE", subscription_.replays_key, "-", "+", "COUNT", adaptive_page_size{}.str()});
    auto replays = receive_range(session.redis);
    if (replays.empty()) return;
    fork_history_.reset();
    for (auto& entry : replays) {
      process_entry(session, entry_page::entry_origin::replay, entry);
      group_reader_.mark_entry_handled(entry_page::entry_origin::replay, std::move(entry.items[0].text));
    }
    sync_progress(session);
  }
}

/// Delivers the events of one page.
void subscriber::deliver_cursor_events(const active_session& session) {
  auto& reader = *cursor_reader_;
  auto counted_event_count = reader.get_event_count();
  const auto count_events = [&] {
    const auto event_count = reader.get_event_count() - std::exchange(counted_event_count, reader.get_event_count());
    metrics_.on_event_consumed(event_count);
    unacknowledged_event_count_ += event_count;
  };
  for (const auto* next_event = reader.peek_event(); next_event != nullptr; next_event = reader.peek_event()) {
    const auto position = reader.get_next_cursor();
    auto cursor = options_.load_cursor ? format_cursor(position) : "";
    auto stream_event = *next_event;
    stream_event.cursor = cursor;
    stream_event.irreversible_block = position.irreversible_block;
    deliver_event(session, stream_event);
    reader.consume_event();
    delivered_cursor_ = std::move(cursor);
    current_entry_ = {};
    count_events();
  }
  count_events();
}

void subscriber::record_cursor_progress() {
  const auto needed = cursor_reader_->get_retention();
  unsaved_progress_ = {.cursor = format_cursor(cursor_reader_->get_cursor()),
                       .delivered_cursor = delivered_cursor_,
                       .after_id = needed.transform([](const retention& value) { return value.after_id; }),
                       .held_until_block = needed ? needed->held_until_block : std::nullopt};
}

std::string subscriber::load_application_cursor() {
  for (;; cancellation_->sleep(std::max(options_.retry_pause, reconnect_delay))) {
    try {
      return std::string{trim_whitespace(options_.load_cursor())};
    } catch (const temporary_failure& failure) {
      log(log::event_id{"handler_failed"}, fmt::format("could not load its cursor: {}", failure.what()));
    }
  }
}

/// A handler can fail after its transaction has committed, for example when the database's reply is lost.
bool subscriber::is_already_stored(const event& stream_event) {
  if (!options_.load_cursor || stream_event.replayed) return false;
  const auto cursor = load_application_cursor();
  if (cursor == stream_event.cursor) return true;
  if (cursor.empty() || cursor == delivered_cursor_) return false;
  throw operation_error{error_kind::lease_lost, "the stored cursor has changed, so it continues from there"};
}

}  // namespace windlass::client
