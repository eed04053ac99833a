#include "runtime/redis/backlog.hpp"

#include "runtime/base/text.hpp"
#include "runtime/redis/backlog_scripts.hpp"
#include "runtime/redis/lua_functions.hpp"
#include "runtime/redis/trim_functions.hpp"

namespace windlass::redis {
namespace {

/// An entry that has been pending for less time is part of a consumer's current page, and XTRIM will remove it.
constexpr milliseconds pending_grace_period{500};

/// A sweep visits every pending entry again. This delay limits that to about a tenth of Redis's time.
steady::duration get_sweep_delay(std::uint64_t kept_count, std::uint64_t kept_bytes) {
  return std::chrono::microseconds{50 * kept_count + kept_bytes / 100};
}

std::uint64_t get_count(const reply& fields, std::string_view field_name) {
  return static_cast<std::uint64_t>(fields.get_field(field_name).number);
}

std::optional<std::uint64_t> get_optional_count(const reply& fields, std::string_view field_name) {
  return fields.get_field(field_name).is_nil() ? std::nullopt : std::optional{get_count(fields, field_name)};
}

std::string make_backlog_script(std::string_view body) {
  return fmt::format("{}{}{}{}{}", lua::stream_functions, lua::entry_functions, lua::trim_functions,
                     backlog_scripts::common_functions, body);
}

}  // namespace

struct backlog_monitor::stream_summary {
  model::backlog backlog;                         ///< `event_count` counts entries.
  std::optional<std::uint64_t> tail_event_count;  ///< After the trim boundary. Unset without `ordinal_field`.
  std::string oldest_pending_id;                  ///< Empty unless XTRIM is bounded by a pending entry.
  std::string retained_end_id;                    ///< The trim boundary, or empty if no entry is below it.
  std::uint64_t final_event_count = 0;
  bool is_fully_delivered = false;
};

model::backlog backlog_monitor::poll_backlog(connection& redis, poll_options options) {
  auto summary = read_summary(redis, options);
  if (oldest_pending_id_ != summary.oldest_pending_id) {
    oldest_pending_id_ = summary.oldest_pending_id;
    oldest_pending_since_ = steady::now();
  }
  auto removed_count = summary.backlog.trimmed_entry_count;
  const auto sweep = sweep_if_due(redis, summary, options);
  const bool is_keep_limited = summary.backlog.is_keep_limited || sweep.is_keep_limited;
  if (sweep.deleted_count > 0) {
    removed_count += sweep.deleted_count;
    summary = read_summary(redis, {.measure_bytes = options.measure_bytes});
  }
  if (summary.retained_end_id.empty()) retained_ = {};

  auto backlog = summary.backlog;
  backlog.is_only_pending = (summary.is_fully_delivered || backlog.is_awaiting_finality) && is_trim_blocked(summary);
  backlog.is_keep_limited = is_keep_limited;
  backlog.trimmed_entry_count = removed_count;
  if (summary.tail_event_count)
    backlog.event_count = std::max(backlog.event_count, *summary.tail_event_count + retained_.event_count);
  backlog.retained_event_count = std::min(retained_.event_count, backlog.event_count);
  backlog.retained_bytes = retained_.bytes;
  backlog.reversible_event_count =
      model::count_reversible_events(backlog.event_count, backlog.published_event_count, summary.final_event_count);
  // Hosted services rename or deny MEMORY.
  if (options.measure_bytes && !backlog.bytes) backlog.bytes = sweep_entries(redis, "+").kept.bytes;

  auto memory = redis.read_info("memory");
  backlog.used_memory_bytes = parse_number<std::uint64_t>(memory["used_memory"]).value_or(0);
  backlog.max_memory_bytes = parse_number<std::uint64_t>(memory["maxmemory"]).value_or(0);
  backlog.eviction_policy = memory["maxmemory_policy"];
  return backlog;
}

reply backlog_monitor::run_script(connection& redis, const std::string& script,
                                  std::optional<std::uint64_t> keep_event_count,
                                  const std::vector<std::string>& extra_arguments) const {
  std::vector<std::string> command{"EVAL", script, "5"};
  command.insert(command.end(), {keys_.stream, keys_.trimmed, keys_.last_trimmed, keys_.checkpoint, keys_.holds});
  for (const auto field_name : {ordinal_field, msgpack_field, json_field}) command.emplace_back(field_name);
  command.push_back(keep_event_count ? std::to_string(*keep_event_count) : "");
  command.append_range(extra_arguments);
  return redis.call(command);
}

backlog_monitor::stream_summary backlog_monitor::read_summary(connection& redis, poll_options options) const {
  static const auto script = make_backlog_script(backlog_scripts::summary);
  const auto fields = run_script(redis, script, options.keep_event_count,
                                 {options.trim ? "1" : "0", options.measure_bytes ? "1" : "0"});
  return {.backlog = {.event_count = get_count(fields, "length"),
                      .published_event_count = get_count(fields, "published"),
                      .bytes = options.measure_bytes ? get_optional_count(fields, "bytes") : std::nullopt,
                      .trimmed_entry_count = get_count(fields, "trimmed"),
                      .slowest_group = fields.get_field("slowest-group").text,
                      .oldest_needed_entry_id = fields.get_field("oldest-needed-id").text,
                      .is_keep_limited = !fields.get_field("keep-limited").is_nil(),
                      .irreversible_group = fields.get_field("irreversible-group").text,
                      .is_awaiting_finality = !fields.get_field("final-delivered").is_nil(),
                      .catch_up_group = fields.get_field("catch-up-group").text,
                      .catch_up_block = static_cast<std::uint32_t>(get_count(fields, "catch-up-block"))},
          .tail_event_count = get_optional_count(fields, "tail-events"),
          .oldest_pending_id = fields.get_field("oldest-pending-id").text,
          .retained_end_id = fields.get_field("retained-end-id").text,
          .final_event_count = get_count(fields, "final-events"),
          .is_fully_delivered = !fields.get_field("all-delivered").is_nil()};
}

bool backlog_monitor::is_trim_blocked(const stream_summary& summary) const {
  return !summary.oldest_pending_id.empty() &&
         (!summary.retained_end_id.empty() || steady::now() - oldest_pending_since_ >= pending_grace_period);
}

backlog_monitor::sweep_result backlog_monitor::sweep_if_due(connection& redis, const stream_summary& summary,
                                                            poll_options options) {
  const auto now = steady::now();
  const bool has_retained = !summary.retained_end_id.empty();
  const bool should_delete = options.trim && is_trim_blocked(summary) && now >= next_deletion_time_;
  const bool should_measure = has_retained && (options.measure_bytes || now >= next_measurement_time_);
  if (!should_delete && !should_measure) return {};

  const auto result = sweep_entries(redis, should_delete ? "" : summary.retained_end_id, options.keep_event_count);
  retained_ = result.retained;
  next_measurement_time_ = steady::now() + get_sweep_delay(result.kept_count, result.kept.bytes);
  if (should_delete) next_deletion_time_ = next_measurement_time_;
  return result;
}

backlog_monitor::sweep_result backlog_monitor::sweep_entries(connection& redis, const std::string& end_id,
                                                             std::optional<std::uint64_t> keep_event_count) const {
  static const auto script = make_backlog_script(backlog_scripts::sweep_step);
  sweep_result result;
  for (std::string start_id = "0-0"; !start_id.empty();) {
    const auto step =
        run_script(redis, script, keep_event_count, {start_id, end_id, std::to_string(result.kept_count)});
    if (!step.get_field("starts-below-boundary").is_nil())
      result.retained = {.event_count = result.kept.event_count + get_count(step, "retained-events"),
                         .bytes = result.kept.bytes + get_count(step, "retained-bytes")};
    result.deleted_count += get_count(step, "deleted-count");
    result.kept_count += get_count(step, "kept-count");
    result.kept.event_count += get_count(step, "kept-events");
    result.kept.bytes += get_count(step, "kept-bytes");
    result.is_keep_limited = !step.get_field("keep-limited").is_nil();
    start_id = step.get_field("next-id").text;
  }
  return result;
}

model::backlog poll_backlog_once(connection& redis, const key_set& keys, poll_options options) {
  return backlog_monitor{keys}.poll_backlog(redis, options);
}

}  // namespace windlass::redis
