#include "runtime/client/subscription_cursor.hpp"

#include "runtime/base/text.hpp"
#include "runtime/client/group_position.hpp"
#include "runtime/client/registration.hpp"
#include "runtime/client/start_cursor.hpp"
#include "runtime/client/subscription_lock.hpp"

namespace windlass::client {

subscription_cursor::subscription_cursor(const subscription& subscription, const options& consumer_options,
                                         std::string lock_token)
    : subscription_{subscription},
      start_{consumer_options.start},
      mode_{consumer_options.finality},
      filters_hash_{to_hex(compute_sha256(
          fmt::format("{} {}", std::to_underlying(mode_), serialize_filters(consumer_options.filters))))},
      lock_token_{std::move(lock_token)} {}

cursor_progress subscription_cursor::load_progress(redis::connection& redis, index_view& index,
                                                   std::string_view application_cursor) {
  const auto bookmark = redis.call({"HGETALL", subscription_.bookmark_key});
  stored_cursor_ = bookmark.get_field(cursor_field).text;
  saved_progress_.reset();
  cursor_progress progress{.cursor = stored_cursor_};
  if (bookmark.get_field(filters_field).text == filters_hash_)
    progress.delivered_cursor = bookmark.get_field(delivered_field).text;

  if (!application_cursor.empty()) {
    const auto cursor = format_cursor(parse_cursor(application_cursor));
    if (cursor != progress.delivered_cursor) progress = {.cursor = cursor, .delivered_cursor = cursor};
    return progress;
  }
  // `reset-subscription` leaves a bookmark without a cursor, and a loss leaves an older bookmark or none.
  if (!handled_cursor_.empty() &&
      (bookmark.items.empty() ||
       (!stored_cursor_.empty() && is_behind(parse_cursor(stored_cursor_), parse_cursor(handled_cursor_)))))
    progress = {.cursor = handled_cursor_};
  if (progress.cursor.empty()) progress.cursor = format_cursor(find_first_cursor(redis, index, bookmark));
  return progress;
}

chain_cursor subscription_cursor::find_first_cursor(redis::connection& redis, index_view& index,
                                                    const redis::reply& bookmark) {
  const auto& stream = subscription_.index_keys.stream;
  const auto group = redis::find_group(redis, stream, subscription_.id);
  if (!group) {
    const bool is_first = start_.from == start_point::origin::automatic && redis::read_groups(redis, stream).empty();
    const auto start = is_first ? start_point::oldest() : start_;
    // The group comes first, so that the start cannot be trimmed. A block is not protected, because it can be rejected.
    if (start.from != start_point::origin::block) {
      const auto last_id = index.read_snapshot()->last_id;
      const bool is_at_end = start.from != start_point::origin::oldest && mode_ == finality::head;
      redis.call({"XGROUP", "CREATE", stream, subscription_.id, format_entry_id(is_at_end ? last_id : 0), "MKSTREAM"});
    }
    return find_start_cursor(index, start, mode_);
  }

  // The group was read without a cursor, or has been reset, or the indexer has recreated it after Redis lost it.
  send_position_check(redis, subscription_, "");
  if (const auto check = receive_position_check(redis); !check.gap.empty())
    throw_gap_error(redis, subscription_, check.gap);
  if (const auto block_num = parse_number<std::uint32_t>(bookmark.get_field(skip_below_field).text))
    return find_start_cursor(index, start_point::block(*block_num), mode_);
  const auto pending = redis.call({"XPENDING", stream, subscription_.id, "-", "+", "1"}).items;
  const auto entry_id =
      pending.empty() ? parse_entry_id(group->last_delivered_id) : parse_entry_id(pending[0][0].text) - 1;
  if (entry_id == 0) return find_start_cursor(index, start_point::oldest(), mode_);
  const auto& keys = subscription_.index_keys;
  if (mode_ == finality::head || redis.call({"HEXISTS", keys.holds, subscription_.id}).number == 0)
    return find_cursor_after_entry(index, entry_id);

  // A subscription that was irreversible before its reset has no event that a fork could roll back.
  const auto oldest = find_start_cursor(index, start_point::oldest(), mode_);
  const auto next_block = find_next_block(redis, keys, format_entry_id(entry_id)).value_or(0);
  return next_block <= oldest.get_resume_block() ? oldest
                                                 : find_start_cursor(index, start_point::block(next_block), mode_);
}

std::string subscription_cursor::read_stored_cursor(redis::connection& redis) {
  stored_cursor_ = redis.call({"HGET", subscription_.bookmark_key, cursor_field}).text;
  saved_progress_.reset();
  return stored_cursor_;
}

void subscription_cursor::save_progress(redis::connection& redis, const cursor_progress& progress) {
  if (is_saved(progress)) return;
  handled_cursor_ = progress.cursor;
  saved_progress_.reset();
  const std::string default_hold = mode_ == finality::irreversible ? "irreversible" : "";
  const auto result =
      save_group_cursor(redis, subscription_, lock_token_,
                        {.expected_cursor = stored_cursor_,
                         .after_id = progress.after_id,
                         .hold = progress.held_until_block ? std::to_string(*progress.held_until_block) : default_hold,
                         .bookmark_fields = {{std::string{cursor_field}, progress.cursor},
                                             {std::string{delivered_field}, progress.delivered_cursor},
                                             {std::string{filters_field}, filters_hash_}}});
  if (result == save_result::unlocked) throw_lock_lost();
  if (result == save_result::moved)
    throw operation_error{error_kind::lease_lost, "its position in Redis has changed, so it continues from there"};
  stored_cursor_ = progress.cursor;
  saved_progress_ = progress;
}

}  // namespace windlass::client
