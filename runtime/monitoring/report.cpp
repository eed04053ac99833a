#include "runtime/monitoring/report.hpp"

#include <nlohmann/json.hpp>

#include "runtime/base/text.hpp"

namespace windlass::monitoring {
namespace {

using json = nlohmann::ordered_json;

template <class T>
json make_nullable(bool is_known, const T& value) {
  return is_known ? json(value) : json{};
}

json error_to_json(std::optional<error_kind> kind) {
  return kind ? json(get_error_code(*kind)) : json(nullptr);
}

std::string dump_json(const json& value, int indent) {
  return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

double round_to_thousandths(double value) {
  return std::round(value * 1000) / 1000;
}

json actors_to_json(const std::vector<model::actor_status>& actors) {
  auto list = json::array();
  for (const auto& actor : actors)
    list.push_back({{"name", actor.name},
                    {"host", actor.host},
                    {"depth", actor.depth},
                    {"state", actor.state},
                    {"hung", actor.is_hung},
                    {"mailbox", actor.mailbox_size},
                    {"restarts", actor.restart_count},
                    {"credit", actor.credit},
                    {"inFlight", actor.in_flight_count},
                    {"rate", round_to_thousandths(actor.rate)},
                    {"rateUnit", actor.rate_unit},
                    {"lastError", error_to_json(actor.last_error)}});
  return list;
}

bool is_paused(const model::index_report& report) {
  return report.state == model::get_phase_name(model::phase::paused);
}

json report_to_json(const model::index_report& report) {
  const auto checkpoint = report.checkpoint.value_or(model::checkpoint_record{});
  const auto backlog = report.backlog.value_or(model::backlog{});
  const auto newest_block = checkpoint.block ? checkpoint.block : checkpoint.partial_block;
  const auto limit_name = model::get_limit_name(report.backpressure);
  const auto finality_notice = describe_finality_pause(report);
  json document{
      {"state", report.state},
      {"chainId", make_nullable(!report.chain_id.empty(), report.chain_id)},
      {"environment", report.checkpoint ? checkpoint.environment : report.environment},
      {"generation", make_nullable(report.checkpoint.has_value(), checkpoint.generation)},
      {"leader", make_nullable(!report.leader.empty(), report.leader)},
      {"indexedBlock", make_nullable(checkpoint.block.has_value(), checkpoint.get_block_num())},
      {"indexedBlockId",
       make_nullable(checkpoint.block.has_value(), to_hex(checkpoint.block.value_or(model::block_position{}).id))},
      {"irreversibleBlock", make_nullable(checkpoint.irreversible > 0, checkpoint.irreversible)},
      {"observedHead", make_nullable(report.observed_head > 0, report.observed_head)},
      {"lagSeconds", make_nullable(checkpoint.block_slot.has_value(), round_to_thousandths(report.get_lag_seconds()))},
      {"lastCommittedRange",
       newest_block ? json{{"from", checkpoint.range_first_block}, {"to", newest_block->num}} : json{}},
      {"lastCommitAt",
       make_nullable(checkpoint.committed_unix_ms > 0, format_utc_timestamp(checkpoint.committed_unix_ms))},
      {"wholeStateRowsDone",
       make_nullable(checkpoint.partial_block.has_value(), checkpoint.snapshot_progress.get_row_count())},
      {"eventsPublished", checkpoint.event_count - checkpoint.event_count_before_generation},
      {"errorCode", error_to_json(report.error)},
      {"backlog",
       {{"events", make_nullable(report.backlog.has_value(), backlog.event_count)},
        {"highWater", make_nullable(report.thresholds.is_enabled, report.thresholds.high_water)},
        {"lowWater", make_nullable(report.thresholds.is_enabled, report.thresholds.low_water)},
        {"heldByGroup", make_nullable(!backlog.slowest_group.empty(), backlog.slowest_group)},
        {"heldAtEntry", make_nullable(!backlog.oldest_needed_entry_id.empty(), backlog.oldest_needed_entry_id)},
        {"reversibleEvents", make_nullable(!backlog.irreversible_group.empty(), backlog.reversible_event_count)},
        {"pausedBy", make_nullable(is_paused(report) && !limit_name.empty(), limit_name)},
        {"finalityNotice", make_nullable(!finality_notice.empty(), finality_notice)}}}};
  if (report.actors.empty()) return document;
  document.update({{"node", report.node},
                   {"eventsPerSecond", round_to_thousandths(report.events_per_second)},
                   {"blocksPerSecond", round_to_thousandths(report.blocks_per_second)},
                   {"pausedSeconds", round_to_thousandths(report.paused_seconds)},
                   {"decoders", report.decoder_count},
                   {"actors", actors_to_json(report.actors)}});
  return document;
}

/// Formats `value` with three significant digits: 950, 12.4k, 1.25M.
std::string format_compact(double value) {
  if (value >= 999'500) return fmt::format("{:.3g}M", value / 1e6);
  return value >= 999.5 ? fmt::format("{:.3g}k", value / 1e3) : fmt::format("{:.0f}", value);
}

std::string format_duration(double seconds) {
  const auto total_seconds = std::llround(std::min(seconds, 1e12));
  if (total_seconds >= 86'400) return fmt::format("{}d {}h", total_seconds / 86'400, total_seconds % 86'400 / 3600);
  if (total_seconds >= 3600) return fmt::format("{}h {}m", total_seconds / 3600, total_seconds % 3600 / 60);
  return total_seconds >= 60 ? fmt::format("{}m {}s", total_seconds / 60, total_seconds % 60)
                             : fmt::format("{}s", total_seconds);
}

}  // namespace

std::string describe_finality_pause(const model::index_report& report) {
  const bool is_byte_limit = report.backpressure == model::backpressure_state::byte_limit_reached;
  const bool is_memory_limit = report.backpressure == model::backpressure_state::memory_limit_reached;
  if (!is_paused(report) || !report.backlog || !(is_byte_limit || is_memory_limit)) return {};
  const auto& backlog = *report.backlog;
  const auto* const limit = is_byte_limit ? "backpressure.maxBytes" : "Redis's maxmemory";
  if (backlog.catch_up_block > (report.checkpoint ? report.checkpoint->irreversible : 0))
    return fmt::format(
        "the subscription {} retains the stream until block {} is irreversible again, and finality cannot advance "
        "until {} is raised",
        backlog.catch_up_group, backlog.catch_up_block, limit);
  // If most of the backlog is final, the cause is a consumer that has not acknowledged what it has read.
  if (!backlog.is_awaiting_finality || 2 * backlog.reversible_event_count <= backlog.event_count) return {};
  return fmt::format(
      "the subscription {} has irreversible finality and retains {} reversible events, and finality cannot advance "
      "until {} is raised",
      backlog.irreversible_group, backlog.reversible_event_count, limit);
}

health_status evaluate_health(const model::index_report& report, double lag_threshold_seconds) {
  const auto is_in_phase = [&](model::phase phase) { return report.state == model::get_phase_name(phase); };
  const bool is_within_lag =
      report.checkpoint && report.checkpoint->block_slot && report.get_lag_seconds() <= lag_threshold_seconds;
  health_status result{.is_ready = is_within_lag && is_in_phase(model::phase::indexing),
                       .is_ok = is_within_lag || is_in_phase(model::phase::standby)};
  result.json = dump_json({{"status", result.is_ok ? "ok" : "degraded"},
                           {"indexingLagSeconds", round_to_thousandths(report.get_lag_seconds())},
                           {"lagThresholdSeconds", lag_threshold_seconds},
                           {"alive", true},
                           {"ready", result.is_ready},
                           {"state", report.state}},
                          -1);
  return result;
}

std::string to_json(const model::index_report& report, int indent) {
  return dump_json(report_to_json(report), indent);
}

std::string to_json(const std::vector<model::actor_status>& actors, int indent) {
  return dump_json(actors_to_json(actors), indent);
}

std::string to_text(const model::index_report& report) {
  std::string text;
  const auto add_row = [&](const std::string& label, const json& value) {
    if (!value.is_null() && value != "")
      text += fmt::format("{:<26}{}\n", label,
                          escape_unprintable(value.is_string() ? value.get<std::string>() : value.dump()));
  };
  const auto document = report_to_json(report);
  for (const auto& item : document.items()) {
    if (!item.value().is_object())
      add_row(item.key(), item.value());
    else
      for (const auto& member : item.value().items()) add_row(item.key() + '.' + member.key(), member.value());
  }
  return text;
}

std::string to_text(const std::vector<model::actor_status>& actors) {
  constexpr std::string_view row_format = "{:<34} {:<24} {:>7} {:>8} {:>6} {:>9} {:>16}  {}\n";
  auto text =
      fmt::format(row_format, "ACTOR", "STATE", "MAILBOX", "RESTARTS", "CREDIT", "IN FLIGHT", "RATE", "LAST ERROR");
  for (const auto& actor : actors)
    text += fmt::format(
        row_format, std::string(std::size_t{2} * actor.depth, ' ') + escape_unprintable(actor.name),
        escape_unprintable(actor.state) + (actor.is_hung ? " (HUNG)" : ""), actor.mailbox_size, actor.restart_count,
        actor.credit, actor.in_flight_count,
        actor.rate_unit.empty() ? "-" : format_compact(actor.rate) + ' ' + escape_unprintable(actor.rate_unit) + "/s",
        actor.last_error ? get_error_code(*actor.last_error) : "-");
  return text;
}

std::string format_progress_line(const model::index_report& report, std::optional<std::uint32_t> last_block) {
  const auto block = report.get_indexed_block();
  const auto rate = format_compact(report.events_per_second) + " events/s";
  if (report.checkpoint && report.checkpoint->partial_block)
    return fmt::format("block {} contains the initial state snapshot: {} rows processed, {}",
                       report.checkpoint->partial_block->num, report.checkpoint->snapshot_progress.get_row_count(),
                       rate);
  if (block == 0) return report.state + ", no block indexed yet";

  const auto head = std::max(report.observed_head, block);
  auto line = fmt::format("block {}, {} behind the head, {} blocks/s, {}", block, head - block,
                          format_compact(report.blocks_per_second), rate);
  const auto target_block = std::max(last_block.value_or(head), block);
  // The head advances by two blocks per second.
  const auto catch_up_rate = report.blocks_per_second - (last_block ? 0 : 2);
  if (target_block > block && catch_up_rate > 0.1)
    line += ", " + format_duration((target_block - block) / catch_up_rate) + " remaining";
  return report.state == model::get_phase_name(model::phase::indexing) ? line : line + " (" + report.state + ')';
}

std::string format_progress_bar(const model::index_report& report, std::uint32_t first_block,
                                std::optional<std::uint32_t> last_block, std::size_t column_count) {
  constexpr std::size_t bar_width = 16;
  const double total_block_count = last_block.value_or(report.observed_head) + 1.0 - first_block;
  const double fraction =
      total_block_count > 0 && first_block > 0
          ? std::clamp((report.get_indexed_block() + 1.0 - first_block) / total_block_count, 0.0, 1.0)
          : 0;
  const std::string filled(static_cast<std::size_t>(fraction * bar_width), '#');
  return fmt::format("[{:.<{}}] {:3.0f}% {}", filled, bar_width, std::floor(100 * fraction),
                     format_progress_line(report, last_block))
      .substr(0, column_count - 1);
}

}  // namespace windlass::monitoring
