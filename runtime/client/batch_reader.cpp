#include "runtime/client/batch_reader.hpp"

#include <algorithm>

#include "runtime/client/registration.hpp"
#include "runtime/client/start_cursor.hpp"

namespace windlass::client {
namespace {

constexpr milliseconds lock_release_timeout{2000};
/// Each subscription of this process delays the writes of all others by one millisecond, which bounds their total rate.
std::atomic<std::int64_t> durable_reader_count = 0;

}  // namespace

batch_reader::durable_state::durable_state(const redis::key_set& index_keys, const options& consumer_options)
    : keys{index_keys, consumer_options.subscription_id},
      lock{keys.lock_key, consumer_options.lock_ttl},
      stored{keys, consumer_options, lock.token} {}

batch_reader::batch_reader(const model::redis_options& redis_options, const redis::key_set& keys, page_cache& cache,
                           settings reader_settings, cancellation_ptr cancellation)
    : redis_options_{redis_options},
      settings_{std::move(reader_settings)},
      cancellation_{std::move(cancellation)},
      reader_{redis_options,
              keys,
              {.mode = settings_.consumer_options.finality,
               .filters = settings_.consumer_options.filters,
               .cache = &cache,
               .is_retaining = !settings_.consumer_options.subscription_id.empty()},
              cancellation_} {
  if (!settings_.cursor.empty()) parse_cursor(settings_.cursor);
  if (settings_.consumer_options.subscription_id.empty()) return;
  durable_.emplace(keys, settings_.consumer_options);
  ++durable_reader_count;
}

batch_reader::~batch_reader() {
  if (!durable_) return;
  --durable_reader_count;
  if (!durable_->redis && !has_started_) return;
  durable_->renewer.reset();
  // A new connection, because cancellation can interrupt the other one in the middle of a command.
  auto options = redis_options_;
  options.timeout = std::min(options.timeout, lock_release_timeout);
  ignore_errors([&] {
    redis::connection redis{options};
    if (has_started_) ignore_errors([&] { durable_->stored.save_progress(redis, get_acknowledged_progress()); });
    durable_->lock.release(redis);
  });
}

auto batch_reader::read_events(const std::function<bool(std::string_view json)>& visit) -> read_result {
  const auto get_retry_result = [this] {
    return read_result{.state = has_started_ ? status::idle : status::starting,
                       .retry_delay = std::chrono::ceil<milliseconds>(retry_time_ - steady::now())};
  };
  if (steady::now() < retry_time_) return get_retry_result();
  try {
    if (!durable_ || acquire_lock()) {
      if (!has_started_) start_reading(settings_.cursor);
      const auto result = read_available_events(visit);
      last_error_message_.clear();
      return result;
    }
  } catch (const operation_error& cause) {
    if (!is_outage(cause)) throw;
    if (std::exchange(last_error_message_, cause.message) != cause.message)
      settings_.log_event(log::event_id{"consumer_interrupted", get_error_code(cause.kind)}, cause.message);
    reader_.disconnect();
    if (durable_) {
      durable_->redis.reset();
      durable_->renewer.reset();
    }
  }
  retry_time_ = steady::now() + reconnect_delay;
  return get_retry_result();
}

auto batch_reader::read_available_events(const std::function<bool(std::string_view json)>& visit) -> read_result {
  const auto save_delay = durable_ ? save_progress() : read_result{}.retry_delay;
  if (is_window_full()) return {.retry_delay = save_delay};
  const auto previous_retention = reader_.get_retention();
  for (const auto* next_event = reader_.peek_event(); next_event != nullptr; next_event = reader_.peek_event()) {
    const bool should_continue = visit(next_event->json);
    has_visited_events_ = true;
    reader_.consume_event();
    if (!should_continue) return {.state = status::reading};
  }
  if (reader_.get_status() == cursor_reader::status::reading) return {.state = status::reading};
  if (reader_.get_status() == cursor_reader::status::finished) return {.state = status::finished};
  // A reader that waits for a rebuilt index must release its entries without an acknowledgement.
  const bool has_moved = durable_ && reader_.get_retention() != previous_retention;
  return {.retry_delay = has_moved ? std::min(save_delay, milliseconds{durable_reader_count}) : save_delay};
}

void batch_reader::start_reading(const std::string& cursor) {
  const auto& consumer_options = settings_.consumer_options;
  cursor_progress progress{.cursor = cursor};
  if (durable_) {
    progress = durable_->stored.load_progress(*durable_->redis, reader_.get_index(), cursor);
  } else if (cursor.empty()) {
    progress.cursor =
        format_cursor(find_start_cursor(reader_.get_index(), consumer_options.start, consumer_options.finality));
  }
  reader_.set_cursor(parse_cursor(progress.cursor));
  // A cursor that cannot be resolved must not create or move a subscription.
  const auto result = try_invoke([this] { reader_.peek_event(); });
  if (has_error(result, error_kind::cursor_expired) && was_standby_ && !cursor.empty())
    throw operation_error{error_kind::lease_lost,
                          "another consumer has advanced the subscription, so reconnect with the stored cursor"};
  throw_if_error(result);
  if (durable_) register_subscription(*durable_->redis, durable_->keys, consumer_options);
  acknowledged_ = {.cursor = progress.cursor};
  delivered_cursor_ = progress.delivered_cursor;
  has_started_ = true;
}

/// Redis loses the lock together with other writes, so the lock is acquired again without ending the connection.
bool batch_reader::acquire_lock() {
  auto& [keys, lock, stored, redis, renewer, next_save_time] = *durable_;
  const auto request_time = steady::now();
  if (renewer && renewer->is_lock_valid(request_time)) return true;
  renewer.reset();
  if (!redis) redis.emplace(redis_options_, cancellation_);
  if (!lock.try_acquire(*redis)) {
    was_standby_ = true;
    return false;
  }
  renewer.emplace(redis_options_, lock, request_time);
  if (!has_started_) return true;
  register_subscription(*redis, keys, settings_.consumer_options);
  if (const auto cursor = stored.read_stored_cursor(*redis);
      !cursor.empty() && cursor != acknowledged_.cursor && is_behind(reader_.get_cursor(), parse_cursor(cursor)))
    throw operation_error{error_kind::lease_lost, "another consumer has advanced the subscription"};
  return true;
}

milliseconds batch_reader::save_progress() {
  const auto now = steady::now();
  auto& next_save_time = durable_->next_save_time;
  const auto progress = get_acknowledged_progress();
  if (durable_->stored.is_saved(progress)) return read_result{}.retry_delay;
  if (now < next_save_time) return std::chrono::ceil<milliseconds>(next_save_time - now);
  next_save_time = now + milliseconds{durable_reader_count};
  const auto result = try_invoke([&] { durable_->stored.save_progress(*durable_->redis, progress); });
  if (has_error(result, error_kind::lease_lost) && !durable_->lock.try_renew(*durable_->redis))
    throw operation_error{error_kind::redis_unavailable, "{}", result.error().message};
  throw_if_error(result);
  return read_result{}.retry_delay;
}

cursor_progress batch_reader::get_acknowledged_progress() const {
  const auto current = reader_.get_retention();
  auto needed = acknowledged_.needed;
  if (unacknowledged_.empty() && !has_visited_events_ && !has_progress())
    needed = current;
  else if (!current || !needed || needed->resolution != current->resolution)
    needed.reset();
  return {.cursor = acknowledged_.cursor,
          .delivered_cursor = delivered_cursor_,
          .after_id = needed.transform([](const retention& value) { return value.after_id; }),
          .held_until_block = current ? current->held_until_block : std::nullopt};
}

bool batch_reader::needs_progress_batch() const {
  return durable_ && has_started_ && unacknowledged_.empty() && has_progress();
}

bool batch_reader::has_progress() const {
  return format_cursor(reader_.get_cursor()) !=
         (unacknowledged_.empty() ? acknowledged_ : unacknowledged_.back()).cursor;
}

std::string batch_reader::finish_batch(std::size_t byte_count) {
  irreversible_block_ = reader_.get_cursor().irreversible_block;
  auto cursor = format_cursor(reader_.get_cursor());
  const bool has_events = std::exchange(has_visited_events_, false);
  if (!has_events && !has_progress()) return cursor;
  unacknowledged_.push_back(
      {.cursor = cursor, .needed = reader_.get_retention(), .byte_count = byte_count, .has_events = has_events});
  unacknowledged_bytes_ += byte_count;
  return cursor;
}

void batch_reader::acknowledge(std::string_view cursor) {
  const auto batch = std::ranges::find(unacknowledged_, cursor, &sent_batch::cursor);
  if (batch == unacknowledged_.end()) {
    parse_cursor(cursor);
    return;
  }
  for (auto count = batch - unacknowledged_.begin() + 1; count > 0; --count) {
    acknowledged_ = std::move(unacknowledged_.front());
    unacknowledged_.pop_front();
    unacknowledged_bytes_ -= acknowledged_.byte_count;
    if (acknowledged_.has_events) delivered_cursor_ = acknowledged_.cursor;
  }
}

}  // namespace windlass::client
