#include "runtime/client/group_reader.hpp"

#include "runtime/base/text.hpp"
#include "runtime/client/entry_reader.hpp"

namespace windlass::client {
namespace {

/// Sends `command` with `items` appended, unless `items` is empty. Returns the number of replies to expect.
std::size_t send_with_items(redis::connection& redis, std::vector<std::string> command,
                            const std::vector<std::string>& items) {
  if (items.empty()) return 0;
  command.append_range(items);
  redis.send(command);
  return 1;
}

std::size_t get_consumer_pending_count(const redis::reply& summary) {
  for (const auto& consumer_info : summary[3].items)
    if (consumer_info[0].text == consumer_name) return parse_number<std::size_t>(consumer_info[1].text).value_or(0);
  return 0;
}

}  // namespace

std::string format_partial_progress(const std::string& entry_id, std::size_t event_count) {
  return fmt::format("{} {}", entry_id, event_count);
}

group_reader::group_reader(const subscription& subscription, start_point start, log_callback log)
    : subscription_{subscription}, start_{start}, log_{std::move(log)} {}

void group_reader::track_position(redis::connection& redis) {
  const auto& keys = subscription_.index_keys;
  const auto group = redis::find_group(redis, keys.stream, subscription_.id);
  if (!group) return;
  const auto pending = redis.call({"XPENDING", keys.stream, subscription_.id, "-", "+", "1"}).items;
  const auto position =
      pending.empty() ? group->last_delivered_id : format_entry_id(parse_entry_id(pending[0][0].text) - 1);
  if (pending.empty() || !last_handled_id_) last_handled_id_ = position;
  if (const auto next_block = find_next_block(redis, keys, position)) completed_block_ = *next_block - 1;
}

void group_reader::open_group(redis::connection& redis) {
  const auto& stream = subscription_.index_keys.stream;
  const auto group = redis::find_group(redis, stream, subscription_.id);
  if (!group) create_group(redis);
  read_bookmark(redis.call({"HGETALL", subscription_.bookmark_key}));
  // This reader advances the group without a cursor, so an earlier consumer's cursor becomes stale.
  redis.call({"HDEL", subscription_.bookmark_key, cursor_field, delivered_field, filters_field});
  redis.call({"HDEL", subscription_.index_keys.holds, subscription_.id});
  // Redis may have lost the index since this consumer was last active, and the new index may not have started yet.
  if (completed_block_)
    redis.call({"HSET", subscription_.bookmark_key, resume_after_field,
                std::to_string(std::max(*completed_block_ + 1, skip_below_block_) - 1)});
  send_position_check(redis, subscription_, "");
  if (verify_position(redis).is_unverified && group) {
    if (group->last_delivered_id == stream_start_id && group->pending_count == 0)
      initialize_group(redis, start_point::oldest());
    else
      log_(log::event_id{"position_unverified"},
           fmt::format("entries up to {} or later were removed, and Redis cannot confirm that the previous client "
                       "read them all. Continuing {}",
                       group->last_delivered_id,
                       describe_position(redis, subscription_.index_keys, {group->last_delivered_id})));
  }
  track_position(redis);
  should_read_pending_ = true;
}

void group_reader::create_group(redis::connection& redis) {
  if (last_handled_id_) return restore_group(redis, *last_handled_id_);
  // The bookmark remains when the stream is deleted. If it has a position, the subscription is not new and must not
  // begin at the end of the stream.
  const auto bookmark = redis.call({"HGETALL", subscription_.bookmark_key});
  const auto& position = bookmark.get_field(position_field).text;
  if (position.empty()) return initialize_group(redis, start_);
  read_bookmark(bookmark);
  restore_group(redis, position.substr(0, position.find(' ')));
}

void group_reader::initialize_group(redis::connection& redis, start_point start) {
  using enum start_point::origin;
  const auto& keys = subscription_.index_keys;
  const bool is_automatic = start.from == automatic;
  if (is_automatic) start.from = redis::read_groups(redis, keys.stream).empty() ? oldest : end;
  stream_state stream;
  stream_position position;
  do {
    stream = read_stream_state(redis, keys.stream);
    position = find_position(redis, keys, start);
    position.skip_below_block = std::max(position.skip_below_block, skip_below_block_);
  } while (!try_set_group_position(redis, subscription_, position, stream));

  if (start.from == block && start.block_num != 0) return;
  if (is_automatic && start.from == end)
    log_(log::event_id{"subscription_started"},
         fmt::format("begins {}, the end of the stream, because other subscriptions exist",
                     describe_position(redis, keys, position)));
  else if (stream.removed_count > 0)
    log_(log::event_id{"subscription_started"},
         fmt::format("begins {}; {} earlier entries have been trimmed", describe_position(redis, keys, position),
                     *stream.removed_count));
}

void group_reader::restore_group(redis::connection& redis, const std::string& last_handled_id) {
  const auto& keys = subscription_.index_keys;
  stream_state stream;
  stream_position position;
  redis::field_map bookmark;
  do {
    stream = read_stream_state(redis, keys.stream);
    const auto trim_boundary = parse_entry_id(redis.call({"GET", keys.trimmed}).text);
    position = {last_handled_id, skip_below_block_};
    bookmark.clear();
    if (!redis.call({"XRANGE", keys.stream, last_handled_id, last_handled_id}).items.empty() &&
        stream.get_last_deleted_id(trim_boundary) <= parse_entry_id(last_handled_id))
      continue;
    // The stream may have been recreated with unrelated ids, so only starting at its oldest entry guarantees that no
    // entry is skipped.
    position.after_id = find_position(redis, keys, start_point::oldest()).after_id;
    if (stream.removed_count > 0 && (trim_boundary == 0 || trim_boundary > parse_entry_id(last_handled_id) + 1))
      bookmark.emplace(gap_field, fmt::format("Redis lost its group at entry {}, and entries were trimmed before the "
                                              "group was created again",
                                              last_handled_id));
  } while (!try_set_group_position(redis, subscription_, position, stream, bookmark));
  log_(log::event_id{"group_restored"},
       fmt::format("Redis has lost the group; recreated it after entry {}", position.after_id));
}

position_check group_reader::verify_position(redis::connection& redis) {
  auto check = receive_position_check(redis);
  if (!check.gap.empty()) throw_gap_error(redis, subscription_, check.gap);
  if (check.completed_block) completed_block_ = check.completed_block;
  return check;
}

void group_reader::read_bookmark(const redis::reply& bookmark) {
  skip_below_block_ = parse_number<std::uint32_t>(bookmark.get_field(skip_below_field).text).value_or(0);
  stored_partial_progress_ = bookmark.get_field(partial_field).text;
}

void group_reader::send_page_request(redis::connection& redis, std::string_view lock_token) {
  const auto& stream = subscription_.index_keys.stream;
  redis.send({"HGETALL", subscription_.bookmark_key});
  redis.send({"XRANGE", subscription_.replays_key, "-", "+", "COUNT", replay_page_size_.str()});
  redis.send({"XREADGROUP", "GROUP", subscription_.id, consumer_name, "COUNT", page_size_.str(), "STREAMS", stream,
              should_read_pending_ ? "0" : ">"});
  redis.send({"XPENDING", stream, subscription_.id});
  send_position_check(redis, subscription_, lock_token);
}

std::optional<entry_page> group_reader::receive_page(redis::connection& redis) {
  page_last_id_.clear();
  read_bookmark(redis.receive());
  auto replays = receive_range(redis);
  auto entries = receive_entries(redis);
  // Entries outside this page are pending if the page was truncated, or if a client that lost the lock has continued to
  // read. That client's entries come first, so all pending entries are read again.
  const bool has_other_pending_entries = get_consumer_pending_count(redis.receive()) > entries.size();
  verify_position(redis);
  page_size_.adapt_to_page(entries);
  replay_page_size_.adapt_to_page(replays);

  const bool has_read_pending = should_read_pending_;
  should_read_pending_ = has_other_pending_entries || !replays.empty();
  if (!replays.empty()) return entry_page{entry_page::entry_origin::replay, std::move(replays)};
  if (has_read_pending && !entries.empty()) return entry_page{entry_page::entry_origin::pending, std::move(entries)};
  if (has_read_pending || has_other_pending_entries) return std::nullopt;
  if (!entries.empty()) page_last_id_ = entries.back()[0].text;
  return entry_page{entry_page::entry_origin::unread, std::move(entries)};
}

void group_reader::wait_for_entries(redis::connection& redis, const std::string& timeout_ms) {
  const auto& stream = subscription_.index_keys.stream;
  if (const auto group = redis::find_group(redis, stream, subscription_.id))
    redis.call({"XREAD", "COUNT", "1", "BLOCK", timeout_ms, "STREAMS", stream, subscription_.replays_key,
                group->last_delivered_id, stream_start_id});
}

std::size_t group_reader::get_handled_event_count(const std::string& entry_id) const {
  if (!stored_partial_progress_.starts_with(entry_id + ' ')) return 0;
  return parse_number<std::size_t>(std::string_view{stored_partial_progress_}.substr(entry_id.size() + 1)).value_or(0);
}

bool group_reader::advance_to_event(const event& next_event) {
  const bool precedes_start =
      is_before_start(next_event, skip_below_block_,
                      unacknowledged_completed_block_ ? unacknowledged_completed_block_ : completed_block_);
  if (const auto block_num = get_last_completed_block(next_event)) unacknowledged_completed_block_ = block_num;
  if (precedes_start) return false;
  if (skip_below_block_ != 0) {
    skip_below_block_ = 0;
    obsolete_bookmark_fields_.emplace_back(skip_below_field);
  }
  return true;
}

void group_reader::mark_entry_handled(entry_page::entry_origin origin, std::string entry_id) {
  if (origin == entry_page::entry_origin::replay) return handled_replay_ids_.push_back(std::move(entry_id));
  handled_entry_ids_.push_back(std::move(entry_id));
  partial_progress_.clear();
  if (!stored_partial_progress_.empty()) {
    stored_partial_progress_.clear();
    obsolete_bookmark_fields_.emplace_back(partial_field);
  }
}

void group_reader::mark_entry_partially_handled(const std::string& entry_id, std::size_t event_count) {
  partial_progress_ = format_partial_progress(entry_id, event_count);
}

void group_reader::send_acknowledgements(redis::connection& redis) {
  if (!handled_entry_ids_.empty()) last_handled_id_ = handled_entry_ids_.back();
  if (unacknowledged_completed_block_) completed_block_ = unacknowledged_completed_block_;
  expected_reply_count_ =
      send_with_items(redis, {"XACK", subscription_.index_keys.stream, subscription_.id}, handled_entry_ids_);
  expected_reply_count_ += send_with_items(redis, {"XDEL", subscription_.replays_key}, handled_replay_ids_);
  expected_reply_count_ += send_with_items(redis, {"HDEL", subscription_.failures_key}, cleared_failure_ids_);
  expected_reply_count_ += send_with_items(redis, {"HDEL", subscription_.bookmark_key}, obsolete_bookmark_fields_);
  if (!partial_progress_.empty()) redis.send({"HSET", subscription_.bookmark_key, partial_field, partial_progress_});
}

void group_reader::await_acknowledgements(redis::connection& redis) {
  for (; expected_reply_count_ > 0; --expected_reply_count_) redis.receive();
  // Redis rejects the HSET at `maxmemory`. Ignoring the error at worst delivers events again, whereas waiting for free
  // memory could keep Redis full permanently.
  if (!partial_progress_.empty() && !redis.receive_unchecked().is_error()) stored_partial_progress_ = partial_progress_;
  discard_acknowledgements();
}

void group_reader::release_unhandled_entries(redis::connection& redis, std::string_view lock_token) const {
  if (!page_last_id_.empty()) release_page(redis, subscription_, lock_token, page_last_id_);
}

void group_reader::discard_acknowledgements() {
  for (auto* const list :
       {&handled_entry_ids_, &handled_replay_ids_, &cleared_failure_ids_, &obsolete_bookmark_fields_})
    list->clear();
  partial_progress_.clear();
  unacknowledged_completed_block_.reset();
}

}  // namespace windlass::client
