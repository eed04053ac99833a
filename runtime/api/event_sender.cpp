#include "runtime/api/event_sender.hpp"

#include "runtime/api/protocol.hpp"

namespace windlass::api {
namespace {

using reader_status = client::batch_reader::status;

constexpr std::size_t max_batch_bytes = 256 * limits::kib;
/// A batch ends a little early, so that only an unusually large event does not fit.
constexpr std::size_t target_batch_bytes = max_batch_bytes - 16 * limits::kib;
constexpr milliseconds progress_interval{250};
constexpr milliseconds heartbeat_interval{1000};
constexpr milliseconds index_retry_delay{100};

/// A Redis outage interrupts every client, so the process logs at most one warning per second.
void log_reader_warning(log::event_id id, const std::string& line) {
  static std::atomic<steady::time_point> next_warning_time{};
  const auto now = steady::now();
  auto expected_time = next_warning_time.load();
  const bool is_due =
      now >= expected_time && next_warning_time.compare_exchange_strong(expected_time, now + std::chrono::seconds{1});
  api_log.write_if_enabled(is_due ? log::level::warn : log::level::debug, id, "{}", line);
}

}  // namespace

event_sender::event_sender(net::text_websocket& socket, index_registry& indexes, metrics& server_metrics,
                           subscribe_request request, cancellation_ptr cancellation)
    : socket_{socket},
      indexes_{indexes},
      metrics_{server_metrics},
      request_{std::move(request)},
      cancellation_{std::move(cancellation)} {
  if (!request_.cursor.empty()) client::parse_cursor(request_.cursor);
}

milliseconds event_sender::send_available_events() {
  auto* const reader = try_open_reader();
  if (reader == nullptr) return index_retry_delay;
  const auto [state, retry_delay] = reader->read_events([&](auto json) { return append_event(*reader, json); });
  if (state == reader_status::starting) return retry_delay;

  const auto delay = event_count_ > 0
                         ? milliseconds{0}
                         : std::chrono::ceil<milliseconds>(get_empty_batch_time(*reader, state) - steady::now());
  if (delay.count() <= 0) send_batch(*reader);
  if (state == reader_status::reading) return milliseconds{0};
  events_ = {};  // An idle connection keeps no buffer.
  if (state == reader_status::finished) {
    socket_.write_message(end_message);
    has_finished_ = true;
  }
  // The delay is not positive after a write, which may have consumed a wake-up while it was blocked.
  return std::min(delay, retry_delay);
}

void event_sender::acknowledge(std::string_view cursor) {
  if (reader_)
    reader_->acknowledge(cursor);
  else
    client::parse_cursor(cursor);
}

client::batch_reader* event_sender::try_open_reader() {
  if (reader_) return &*reader_;
  index_ = indexes_.try_open_index(request_.job, cancellation_);
  if (!index_) return nullptr;
  return &reader_.emplace(
      indexes_.get_redis_options(), index_->keys, index_->cache,
      client::batch_reader::settings{
          .consumer_options = std::move(request_.options), .cursor = request_.cursor, .log_event = log_reader_warning},
      cancellation_);
}

/// The reader's cursor is still before this event, so a batch can end here.
bool event_sender::append_event(client::batch_reader& reader, std::string_view json) {
  if (!has_started() || (event_count_ > 0 && events_.size() + json.size() > max_batch_bytes)) send_batch(reader);
  if (event_count_ > 0) events_.push_back(',');
  events_.append(json);
  ++event_count_;
  return events_.size() < target_batch_bytes;
}

steady::time_point event_sender::get_empty_batch_time(const client::batch_reader& reader, reader_status state) const {
  constexpr steady::time_point immediately{};
  if (!last_send_time_) return immediately;
  if (!reader.has_progress()) return *last_send_time_ + heartbeat_interval;
  const bool is_urgent =
      state == reader_status::finished || (state == reader_status::idle && reader.needs_progress_batch());
  return is_urgent ? immediately : *last_send_time_ + progress_interval;
}

void event_sender::send_batch(client::batch_reader& reader) {
  constexpr std::size_t typical_prefix_bytes = 256;
  events_.append(events_suffix);
  const auto cursor = reader.finish_batch(typical_prefix_bytes + events_.size());
  const auto prefix = format_events_prefix(cursor, reader.get_head_block(), reader.get_irreversible_block());
  socket_.write_message(prefix, events_.view());
  metrics_.on_batch_sent(std::exchange(event_count_, 0), prefix.size() + events_.size());
  events_.clear();
  last_send_time_ = steady::now();
}

}  // namespace windlass::api
