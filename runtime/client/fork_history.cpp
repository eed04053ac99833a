#include "runtime/client/fork_history.hpp"

#include <algorithm>
#include <spanstream>

#include "runtime/base/limits.hpp"
#include "runtime/base/text.hpp"
#include "runtime/client/fork_list.hpp"
#include "runtime/client/seek.hpp"
#include "runtime/redis/checkpoint.hpp"

namespace windlass::client {
namespace {

/// The maximum time by which Redis's clock may lag behind the block producer's clock.
constexpr std::chrono::minutes max_clock_skew{10};

/// Returns a lower bound for the id of an entry that contains an event with this `block_time`.
entry_number get_min_entry_id(std::string_view block_time) {
  std::chrono::sys_time<milliseconds> time;
  std::ispanstream text{block_time};
  if (!(text >> std::chrono::parse("%FT%T", time))) return 0;
  const milliseconds earliest_time = time.time_since_epoch() - max_clock_skew;
  return entry_number{static_cast<std::uint64_t>(std::max<std::int64_t>(earliest_time.count(), 0))} << 64U;
}

}  // namespace

fork_history::fork_history(redis::connection& redis, const redis::key_set& keys)
    : keys_{keys},
      stream_state_{read_stream_state(redis, keys.stream)},
      scanned_after_id_{parse_entry_id(stream_state_.last_id)} {
  for (const auto& fork : read_listed_forks(redis, keys))
    forks_.push_back({.id = parse_entry_id(fork.entry_id), .block_num = fork.block_num});
  if (forks_.size() >= limits::reversible_blocks) last_unlisted_block_ = forks_.front().block_num;
  if (const auto checkpoint = redis::read_checkpoint(redis, keys))
    first_windlass_block_ = checkpoint->is_adopted ? checkpoint->first_block : 0;
}

branch_status fork_history::get_status(redis::connection& redis, const stored_event& stored) {
  std::optional<std::uint32_t> scanned_block_num;
  std::string block_time;
  ignore_errors([&] {
    scanned_block_num = scanner_.scan_header(stored.json).block_num;
    if (stored.valid_at.empty()) block_time = scanner_.read_field(stored.json, "/block_time").value_or("");
  });
  if (!scanned_block_num) return branch_status::unknown;
  const auto block_num = *scanned_block_num;
  const bool has_valid_at = !stored.valid_at.empty();
  // The fork list has every fork since a replay, unless parser2 is still the indexer.
  const bool are_all_forks_listed = stored.is_replay && has_valid_at && first_windlass_block_ != UINT32_MAX;
  const bool is_from_parser2 = !are_all_forks_listed && block_num < first_windlass_block_;

  // The event was last known to be valid at an entry between `earliest_id` and `latest_id`.
  const auto latest_id = parse_entry_id(has_valid_at ? stored.valid_at : stored.entry_id);
  const auto earliest_id = has_valid_at ? latest_id : get_min_entry_id(block_time);
  if (is_from_parser2) read_parser2_forks(redis, earliest_id);
  if (has_fork_below(block_num, latest_id)) return branch_status::orphaned;

  const bool is_trimmed =
      stream_state_.removed_count != 0 && earliest_id < parse_entry_id(stream_state_.last_id) &&
      (!stream_state_.first_id || *stream_state_.first_id > earliest_id || stream_state_.max_deleted_id > earliest_id);
  const bool may_miss_forks =
      (is_from_parser2 && is_trimmed) || (!are_all_forks_listed && block_num <= last_unlisted_block_);
  if (!may_miss_forks && !has_fork_below(block_num, earliest_id)) return branch_status::canonical;
  return compare_with_canonical_branch(redis, stored, block_num);
}

void fork_history::read_parser2_forks(redis::connection& redis, entry_number after_id) {
  if (after_id >= scanned_after_id_) return;
  const auto last_id = format_entry_id(scanned_after_id_);
  scanned_after_id_ = after_id;
  for (const auto& fork :
       scan_parser2_forks(redis, keys_, format_entry_id(after_id + 1), last_id, first_windlass_block_))
    forks_.push_back({.id = parse_entry_id(fork.entry_id), .block_num = fork.block_num});
}

bool fork_history::has_fork_below(std::uint32_t block_num, entry_number after_id) const {
  return std::ranges::any_of(forks_,
                             [&](const auto& fork) { return fork.block_num < block_num && fork.id > after_id; });
}

branch_status fork_history::compare_with_canonical_branch(redis::connection& redis, const stored_event& stored,
                                                          std::uint32_t block_num) {
  const auto block_id = scanner_.read_field(stored.json, "/block_id");
  const auto score = std::to_string(block_num);
  if (const auto reply = redis.call({"ZRANGEBYSCORE", keys_.blocks, score, score}); block_id && !reply.items.empty())
    return reply[0].text == score + ':' + *block_id ? branch_status::canonical : branch_status::orphaned;

  // If the block's first events are trimmed, its remaining events may still be at the beginning of the stream.
  auto start = find_position(redis, keys_, start_point::oldest());
  const auto result = try_invoke([&] { start = find_position(redis, keys_, start_point::block(block_num)); });
  if (!result && !has_error(result, error_kind::refused)) throw operation_error{result.error()};
  const std::string event_id{scanner_.scan_header(stored.json).id};
  auto status = result ? branch_status::orphaned : branch_status::unknown;
  for_each_entry(redis, keys_.stream, '(' + start.after_id, "+", [&](const redis::reply& entry) {
    if (!entry[1].get_field(replay_field).is_nil() || !try_invoke([&] { reader_.load_entry(entry); })) return true;
    for (const auto& candidate : reader_.get_events()) {
      if (candidate.block_num > block_num) return false;
      if (reader_.read_header(candidate).id != event_id) continue;
      status =
          has_fork_below(block_num, parse_entry_id(entry[0].text)) ? branch_status::orphaned : branch_status::canonical;
      return false;
    }
    return true;
  });
  return status;
}

}  // namespace windlass::client
