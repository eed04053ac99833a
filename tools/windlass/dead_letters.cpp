// The list-dead-letters and replay-dead-letter commands.
#include "runtime/client/dead_letters.hpp"

#include "runtime/base/limits.hpp"
#include "runtime/client/fork_history.hpp"
#include "runtime/client/subscription_admin.hpp"
#include "runtime/redis/checkpoint.hpp"
#include "tools/windlass/consumer_commands.hpp"
#include "tools/windlass/listing.hpp"

namespace windlass::tools {
namespace {

using client::dead_letter;
using client::replay_route;

constexpr std::size_t replays_per_round_trip = 500;
constexpr std::size_t replay_bytes_per_round_trip = 1 * limits::mib;

void check_entry_id(const std::string& text) {
  const auto parts = split_text(text, '-');
  const auto is_number = [](std::string_view part) { return parse_number<std::uint64_t>(part).has_value(); };
  if (text != "-" && (parts.size() > 2 || !std::ranges::all_of(parts, is_number)))
    throw operation_error{error_kind::refused, "--from takes an entry id such as 1767225600000-0, not '{}'", text};
}

json_value to_json_value(const dead_letter& letter, const std::string& subscription_id) {
  const auto stored_at_ms = parse_number<std::int64_t>(split_text(letter.entry_id, '-')[0]).value_or(0);
  return {{"entryId", letter.entry_id},
          {"eventId", letter.event_id},
          {"kind", letter.kind},
          {"failureCount", letter.failure_count},
          {"lastError", letter.last_error},
          {"deadLetteredAt", format_utc_timestamp(stored_at_ms)},
          {"originalPayload", parse_json_or_string(letter.json)},
          {"subId", subscription_id}};
}

bool is_msgpack(opened_index& index) {
  const auto checkpoint = redis::read_checkpoint(index.redis, index.keys);
  return checkpoint && checkpoint->format == model::stream_format::msgpack;
}

replay_route select_route(opened_index& index, const client::subscription& subscription, bool through_main_stream) {
  if (is_msgpack(index)) {
    if (!through_main_stream) return replay_route::replay_stream;
    throw operation_error{error_kind::refused,
                          "the stream is msgpack, which no parser2 client reads; omit --through-main-stream"};
  }
  if (through_main_stream) return replay_route::main_stream;
  if (client::has_windlass_consumer(index.redis, subscription)) return replay_route::replay_stream;
  throw operation_error{
      error_kind::refused,
      "{} is read by a parser2 client, which can be reached only through the main stream. Every other parser2 "
      "client would also receive the event, out of order. Specify --through-main-stream to accept that",
      escape_unprintable(subscription.id)};
}

/// A fork event that is delivered late would roll back blocks that are never delivered again.
bool can_replay(const dead_letter& letter) {
  return letter.kind != "fork" && letter.kind != client::unreadable_kind;
}

/// The dead letters that were selected and not replayed.
struct skipped_counts {
  std::size_t not_replayable = 0;
  std::size_t orphaned = 0;
  std::size_t unverified = 0;
};

void throw_if_skipped(const skipped_counts& skipped) {
  std::string message;
  if (skipped.not_replayable > 0)
    message += fmt::format(
        "skipped {} dead letters that are forks or contain no event. A late fork would roll back blocks that are "
        "never delivered again; use reset-subscription\n",
        skipped.not_replayable);
  if (skipped.orphaned > 0)
    message +=
        fmt::format("skipped {} dead letters whose blocks a fork has orphaned; --discard-orphaned deletes them\n",
                    skipped.orphaned);
  if (skipped.unverified > 0)
    message += fmt::format(
        "skipped {} dead letters whose blocks a fork may have orphaned; the entries that would show it are trimmed. "
        "Compare each block_id with the chain, then replay it with --event-id and --allow-unverified\n",
        skipped.unverified);
  if (!message.empty()) throw operation_error{error_kind::refused, "{}", trim_whitespace(message)};
}

}  // namespace

void list_dead_letters(const admin_options& options) {
  if (!options.all && options.sub_id.empty()) throw operation_error{error_kind::refused, "specify --sub-id or --all"};
  check_entry_id(options.from);
  opened_index index{options.index};
  json_array_printer items;
  std::vector<std::vector<std::string>> rows{{"SUB ID", "ENTRY ID", "EVENT ID", "KIND", "FAIL#", "LAST ERROR"}};
  std::int64_t total_count = 0;
  const auto ids =
      options.all ? client::list_subscriptions_with_dead_letters(index.redis, index.keys) : std::vector{options.sub_id};
  for (const auto& id : ids) {
    const client::subscription subscription{index.keys, id};
    total_count += client::count_dead_letters(index.redis, subscription);
    std::uint32_t listed_count = 0;
    client::for_each_dead_letter(index.redis, subscription, options.from, [&](const dead_letter& letter) {
      if (options.json)
        items.print_item(to_json_value(letter, id));
      else
        rows.push_back({id, letter.entry_id, letter.event_id, letter.kind, std::to_string(letter.failure_count),
                        letter.last_error});
      ++listed_count;
      return listed_count < options.limit;
    });
  }
  if (options.json) return items.finish();
  print_line("Dead letters: {} in total, {} listed.", total_count, rows.size() - 1);
  if (!options.all)
    for (auto& row : rows) row.erase(row.begin());
  if (rows.size() > 1) print_columns(std::move(rows));
}

void replay_dead_letter(const admin_options& options) {
  if (!options.all && options.event_id.empty())
    throw operation_error{error_kind::refused, "specify --event-id or --all"};
  opened_index index{options.index};
  const client::subscription subscription{index.keys, options.sub_id};
  if (!client::find_subscription_group(index.redis, subscription))
    throw operation_error{error_kind::refused, "there is no group named {} to replay to",
                          escape_unprintable(subscription.id)};
  const auto route = select_route(index, subscription, options.through_main_stream);

  client::fork_history forks{index.redis, index.keys};

  std::vector<dead_letter> batch;
  std::size_t batch_bytes = 0;
  std::size_t replayed_count = 0;
  std::size_t discarded_count = 0;
  skipped_counts skipped;
  std::string entry_suffix;
  const auto send_batch = [&] {
    batch_bytes = 0;
    if (options.dry_run) {
      replayed_count += batch.size();
      batch.clear();
    }
    const auto entry_ids = client::replay_dead_letters(index.redis, subscription, std::exchange(batch, {}), route);
    for (const auto& entry_id : entry_ids) {
      entry_suffix = " as entry " + entry_id;
      ++replayed_count;
    }
  };
  const auto select_dead_letter = [&](const dead_letter& letter) {
    using enum client::branch_status;
    const auto status =
        forks.get_status(index.redis, {.json = letter.json, .valid_at = letter.valid_at, .entry_id = letter.entry_id});
    if (status == orphaned && options.discard_orphaned) {
      if (!options.dry_run) client::delete_dead_letter(index.redis, subscription, letter);
      ++discarded_count;
    } else if (status == orphaned) {
      ++skipped.orphaned;
    } else if (status == unknown && !options.allow_unverified) {
      ++skipped.unverified;
    } else {
      batch.push_back(letter);
      batch.back().valid_at = forks.get_last_entry_id();
      batch_bytes += letter.json.size();
    }
  };
  // An event that was published again can have an orphaned dead letter and a later valid one.
  client::for_each_dead_letter(index.redis, subscription, "-", [&](const dead_letter& letter) {
    if (!options.all && letter.event_id != options.event_id) return true;
    if (can_replay(letter))
      select_dead_letter(letter);
    else
      ++skipped.not_replayable;
    if (!options.all) return batch.empty();
    if (batch.size() == replays_per_round_trip || batch_bytes >= replay_bytes_per_round_trip) send_batch();
    return true;
  });
  send_batch();

  if (discarded_count > 0)
    print_line("{} {} orphaned dead letters.", options.dry_run ? "Would discard" : "Discarded", discarded_count);
  const std::string_view verb = options.dry_run ? "Would replay" : "Replayed";
  if (options.all) print_line("{} {} dead letters to {}.", verb, replayed_count, subscription.id);
  if (!options.all && replayed_count > 0)
    return print_line("{} {} to {}{}.", verb, options.event_id, subscription.id, entry_suffix);
  throw_if_skipped(skipped);
  if (!options.all && discarded_count == 0)
    throw operation_error{error_kind::refused, "{} has no dead letter {}", escape_unprintable(subscription.id),
                          escape_unprintable(options.event_id)};
}

}  // namespace windlass::tools
