#include "runtime/client/seek.hpp"

#include "runtime/base/text.hpp"
#include "runtime/client/entry_reader.hpp"
#include "runtime/client/stream_state.hpp"
#include "runtime/redis/checkpoint.hpp"

namespace windlass::client {
namespace {

/// parser2 replays up to 100 dead letters per run without marking them, so they appear as entries of old blocks.
constexpr std::size_t max_parser2_replay_count = 1000;

constexpr entry_number max_entry_number = ~entry_number{};

struct entry_position {
  entry_number id = 0;
  std::uint32_t block_num = 0;  ///< For a fork, the last block that remains valid.
  bool is_fork = false;
  bool is_from_windlass = false;  ///< The entry has msgpack or `last_in_block`, which parser2 never writes.
};

/// Returns the position after the last gap that the indexer has created by trimming around pending entries.
entry_number find_contiguous_start(redis::connection& redis, const redis::key_set& keys, const stream_state& stream) {
  if (stream.removed_count == 0 || !stream.first_id) return 0;
  const auto trim_boundary = parse_entry_id(redis.call({"GET", keys.trimmed}).text);
  if (trim_boundary <= *stream.first_id) return 0;
  const auto last_gap_id =
      std::min(trim_boundary - 1, stream.get_last_deleted_id(trim_boundary).value_or(trim_boundary));
  return last_gap_id < *stream.first_id ? 0 : last_gap_id;
}

/// Finds the position of the block `block_num_`. An entry is "below" that block if its own block number is lower.
class block_seeker {
 public:
  block_seeker(redis::connection& redis, const redis::key_set& keys, std::uint32_t block_num)
      : redis_{redis},
        keys_{keys},
        block_num_{block_num},
        stream_{read_stream_state(redis, keys.stream)},
        contiguous_start_id_{find_contiguous_start(redis, keys, stream_)} {}

  stream_position find_block_position() {
    const auto entry_below = find_last_entry_below();
    if (!entry_below) return get_position_before_first_entry();
    const bool has_later_entry = find_first_entry(entry_below->id + 1, max_entry_number).has_value();
    return {.after_id = format_entry_id(entry_below->id), .skip_below_block = has_later_entry ? 0 : block_num_};
  }

  std::optional<entry_position> find_last_entry_below() {
    const auto low_id = find_last_listed_fork();
    auto entry_below = bisect_range(low_id, parse_entry_id(stream_.last_id));
    while (entry_below) {
      const auto earlier_id = find_earlier_higher_entry(*entry_below);
      if (!earlier_id) break;
      entry_below = bisect_range(low_id, *earlier_id);
    }
    return skip_unlisted_forks(entry_below);
  }

 private:
  /// Returns nullopt if the entry does not indicate the chain's head: it is a replay, is unreadable or has no block
  /// number.
  std::optional<entry_position> read_entry_position(const redis::reply& entry) {
    if (!entry[1].get_field(replay_field).is_nil() || !try_invoke([&] { reader_.load_entry(entry); }))
      return std::nullopt;
    const auto header = reader_.read_header(reader_.get_events().front());
    if (!header.block_num) return std::nullopt;
    return entry_position{
        .id = parse_entry_id(entry[0].text),
        .block_num = *header.block_num,
        .is_fork = header.kind == event_kind::fork,
        .is_from_windlass = header.last_in_block || !entry[1].get_field(redis::msgpack_field).is_nil()};
  }

  std::optional<entry_position> find_first_entry(entry_number low_id, entry_number high_id) {
    while (low_id <= high_id) {
      const auto page =
          redis_.call({"XRANGE", keys_.stream, format_entry_id(low_id), format_entry_id(high_id), "COUNT", "1"});
      if (page.items.empty()) break;
      if (const auto candidate = read_entry_position(page[0])) return candidate;
      low_id = parse_entry_id(page[0][0].text) + 1;
    }
    return std::nullopt;
  }

  /// Returns the id of the last listed fork to a block below `block_num_`, or the first possible id if that is higher.
  /// From there on, all entries below `block_num_` precede all other entries.
  entry_number find_last_listed_fork() {
    entry_number last_id = contiguous_start_id_ + 1;
    const auto forks = redis_.call({"ZRANGEBYSCORE", keys_.forks, "-inf", fmt::format("({}", block_num_)});
    for (const auto& fork : forks.items) last_id = std::max(last_id, parse_entry_id(fork.text));
    return last_id;
  }

  /// Returns an entry below `block_num_` whose successor is not below `block_num_`.
  std::optional<entry_position> bisect_range(entry_number low_id, entry_number high_id) {
    std::optional<entry_position> entry_below;
    while (low_id <= high_id) {
      const auto middle_id = low_id + (high_id - low_id) / 2;
      if (const auto candidate = find_first_entry(middle_id, high_id); candidate && candidate->block_num < block_num_) {
        entry_below = candidate;
        low_id = candidate->id + 1;
      } else {
        high_id = middle_id - 1;
      }
    }
    return entry_below;
  }

  /// Returns an earlier entry at or above `block_num_` with no fork between it and `entry_below`. Such an entry shows
  /// that `entry_below` is a dead letter that parser2 replayed.
  std::optional<entry_number> find_earlier_higher_entry(const entry_position& entry_below) {
    if (entry_below.is_from_windlass) return std::nullopt;
    auto last_id = entry_below.id;
    for (auto remaining_count = max_parser2_replay_count; remaining_count > 0;) {
      redis_.send({"XREVRANGE", keys_.stream, format_entry_id(last_id), format_entry_id(contiguous_start_id_ + 1),
                   "COUNT", std::to_string(remaining_count)});
      const auto page = receive_range(redis_);
      if (page.empty()) break;
      for (const auto& entry : page) {
        const auto candidate = read_entry_position(entry);
        if (candidate && candidate->block_num >= block_num_) return candidate->id;
        if (candidate && (candidate->is_fork || candidate->is_from_windlass)) return std::nullopt;
      }
      remaining_count -= page.size();
      last_id = parse_entry_id(page.back()[0].text) - 1;
    }
    return std::nullopt;
  }

  /// parser2 does not list its forks, so its part of the stream is scanned up to `parser2_fork_depth` blocks past
  /// `block_num_`.
  std::optional<entry_position> skip_unlisted_forks(std::optional<entry_position> entry_below) {
    if (entry_below && entry_below->is_from_windlass) return entry_below;
    bool is_below = true;
    const auto start_id = format_entry_id((entry_below ? entry_below->id : contiguous_start_id_) + 1);
    for_each_entry(redis_, keys_.stream, start_id, "+", [&](const redis::reply& entry) {
      const auto candidate = read_entry_position(entry);
      if (!candidate) return true;
      is_below = candidate->block_num < block_num_ && (is_below || candidate->is_fork);
      if (is_below) entry_below = candidate;
      return is_below || (!candidate->is_from_windlass && candidate->block_num < block_num_ + parser2_fork_depth);
    });
    return entry_below;
  }

  /// The first blocks of an index need not have any events.
  bool is_block_indexed() {
    const auto checkpoint = redis::read_checkpoint(redis_, keys_);
    return checkpoint && checkpoint->first_block <= block_num_;
  }

  stream_position get_position_before_first_entry() {
    constexpr std::string_view corrective_action = "use 0 to start at the oldest retained entry";
    const bool is_trimmed = stream_.removed_count != 0;
    const auto first_entry = find_first_entry(contiguous_start_id_ + 1, max_entry_number);
    if (!first_entry) {
      const auto last_indexed_block = parse_number<std::uint32_t>(redis_.call({"HGET", keys_.sync, "block_num"}).text);
      if (is_trimmed && last_indexed_block >= block_num_)
        throw operation_error{error_kind::refused, "block {} has been trimmed from the stream; {}", block_num_,
                              corrective_action};
      return {stream_.last_id, block_num_};
    }
    if (first_entry->block_num > block_num_ && (is_trimmed || !is_block_indexed()))
      throw operation_error{error_kind::refused, "block {} is older than the stream, which begins in block {}; {}",
                            block_num_, first_entry->block_num, corrective_action};
    if (is_trimmed)
      throw operation_error{error_kind::refused, "the first events of block {} may have been trimmed; {}", block_num_,
                            corrective_action};
    return {std::string{stream_start_id}};
  }

  redis::connection& redis_;
  const redis::key_set& keys_;
  std::uint32_t block_num_;
  stream_state stream_;
  entry_number contiguous_start_id_;
  entry_reader reader_;
};

}  // namespace

stream_position find_position(redis::connection& redis, const redis::key_set& keys, start_point start) {
  if (start.from == start_point::origin::block && start.block_num != 0)
    return block_seeker{redis, keys, start.block_num}.find_block_position();
  const auto stream = read_stream_state(redis, keys.stream);
  if (start.from == start_point::origin::end) return {stream.last_id};
  return {format_entry_id(find_contiguous_start(redis, keys, stream))};
}

entry_number find_last_entry_before_block(redis::connection& redis, const redis::key_set& keys,
                                          std::uint32_t block_num) {
  return block_seeker{redis, keys, block_num}.find_last_entry_below().value_or({}).id;
}

std::optional<std::uint32_t> find_next_block(redis::connection& redis, const redis::key_set& keys,
                                             std::string_view after_id) {
  // Read first, so that a commit between the two reads cannot make the result too high.
  auto block_num = parse_number<std::uint32_t>(redis.call({"HGET", keys.sync, "block_num"}).text);
  if (block_num) ++*block_num;
  entry_reader reader;
  for_each_entry(redis, keys.stream, format_entry_id(parse_entry_id(after_id) + 1), "+",
                 [&](const redis::reply& entry) {
                   if (!entry[1].get_field(replay_field).is_nil() || !try_invoke([&] { reader.load_entry(entry); }))
                     return true;
                   const auto completed_block = get_last_completed_block(reader.get_events().front());
                   if (completed_block) block_num = *completed_block + 1;
                   return !completed_block;
                 });
  return block_num;
}

std::string describe_position(redis::connection& redis, const redis::key_set& keys, const stream_position& position) {
  const auto block_num = find_next_block(redis, keys, position.after_id);
  return block_num ? fmt::format("at block {}", *block_num) : "with the next event";
}

finality parse_finality(std::string_view text, std::string_view flag) {
  const auto keyword = to_lowercase(trim_whitespace(text));
  if (keyword == "head") return finality::head;
  if (keyword == "irreversible") return finality::irreversible;
  throw operation_error{error_kind::refused, "{} takes head or irreversible, not '{:.100}'", flag, text};
}

start_point parse_start_point(std::string_view text, std::string_view flag) {
  const auto keyword = to_lowercase(trim_whitespace(text));
  if (keyword == "latest" || keyword == "end" || keyword == "$") return start_point::end();
  const auto block_num = parse_number<std::uint32_t>(keyword);
  if (keyword == "oldest" || block_num == 0U) return start_point::oldest();
  if (block_num) return start_point::block(*block_num);
  throw operation_error{error_kind::refused, "{} takes a block number, oldest (or 0) or latest, not '{}'", flag, text};
}

}  // namespace windlass::client
