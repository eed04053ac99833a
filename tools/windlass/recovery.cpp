#include "tools/windlass/recovery.hpp"

#include "config/loader.hpp"
#include "runtime/base/text.hpp"
#include "runtime/compat/parser2/adoption.hpp"
#include "runtime/monitoring/report.hpp"
#include "runtime/redis/backlog.hpp"
#include "runtime/redis/checkpoint.hpp"
#include "runtime/redis/journal.hpp"
#include "runtime/redis/leader_status.hpp"
#include "runtime/redis/lease.hpp"
#include "runtime/source/websocket_source.hpp"
#include "tools/windlass/json_output.hpp"

namespace windlass::tools {
namespace {

/// Returns the plan that `start` would make with the node at `node_index`. Writes nothing to Redis.
model::recovery_plan compute_plan(const config::settings& settings, std::size_t node_index, redis::connection& redis) {
  sources::websocket_source reader{settings.get_source_options(node_index)};
  if (const auto result = try_invoke([&] { reader.connect(); }); !result)
    return {
        .action = model::recovery_plan::step::retry_read, .reason = result.error().message, .failure = result.error()};
  const redis::key_set keys{settings.redis.key_prefix, reader.get_chain_id(), settings.job};
  pipeline::recovery_inputs inputs{.identity = settings.get_index_identity(),
                                   .stored = parser2::read_index(redis, keys, settings.get_index_identity()),
                                   .node_chain_id = reader.get_chain_id()};
  if (!settings.job.empty() && inputs.stored.checkpoint)
    inputs.identity.range.from_block = inputs.stored.checkpoint->first_block;
  inputs.other_lease_holder = redis::read_lease_holder(redis, keys);
  inputs.node = reader.probe_node(inputs.stored.get_published_branch().value_or(model::branch{}));
  return pipeline::plan_recovery(inputs);
}

std::string format_plan_json(const model::recovery_plan& plan) {
  auto notes = json_value::array();
  for (const auto& note : plan.notes) notes.push_back({{"kind", note.kind}, {"reason", note.reason}});
  return dump_json({{"plan", get_step_name(plan.action)}, {"reason", plan.reason}, {"notes", std::move(notes)}}) + '\n';
}

std::string format_plan_text(const model::recovery_plan& plan) {
  auto text = fmt::format("{}: {}\n", get_step_name(plan.action), escape_unprintable(plan.reason));
  for (const auto& note : plan.notes) text += fmt::format("  {}: {}\n", note.kind, escape_unprintable(note.reason));
  return text;
}

}  // namespace

void show_status(const report_options& options) {
  opened_index index{options};
  const auto stored_status = redis::read_status(index.redis, index.keys).value_or(model::leader_status{});
  model::index_report report{.state = stored_status.state,
                             .chain_id = index.keys.chain_id_hex,
                             .environment = index.settings.chain.environment_id,
                             .leader = redis::read_lease_holder(index.redis, index.keys).value_or(""),
                             .checkpoint = redis::read_checkpoint(index.redis, index.keys),
                             .observed_head = stored_status.observed_head,
                             .error = stored_status.error,
                             .backlog = redis::poll_backlog_once(index.redis, index.keys, {}),
                             .thresholds = index.settings.backpressure,
                             .backpressure = stored_status.backpressure};
  // The status that a leader last reported is valid only while it holds the lease.
  const bool has_reported_stop = stored_status.state == get_phase_name(model::phase::stopped);
  if (report.leader.empty() && !has_reported_stop)
    report.state = stored_status.state.empty() && report.get_indexed_block() == 0 ? "not-started" : "no-leader";
  if (!report.leader.empty() && (has_reported_stop || stored_status.state.empty()))
    report.state = get_phase_name(model::phase::recovering);
  if (report.checkpoint) report.observed_head = std::max(report.observed_head, report.checkpoint->node_head);
  print(options.json ? monitoring::to_json(report, 2) + '\n' : monitoring::to_text(report));
}

void show_journal(const report_options& options) {
  opened_index index{options};
  std::string items;
  for (const auto& [unix_ms, writer, note] : redis::read_journal(index.redis, index.keys, options.limit)) {
    if (!options.json)
      print(escape_unprintable(fmt::format("{}  {:<18}  {}", format_utc_timestamp(unix_ms), note.kind, note.reason)) +
            '\n');
    items += items.empty() ? "\n  " : ",\n  ";
    items += dump_json(
        {{"time", format_utc_timestamp(unix_ms)}, {"kind", note.kind}, {"reason", note.reason}, {"by", writer}});
  }
  if (options.json) print('[' + items + "\n]\n");
}

void show_recovery_plan(const report_options& options) {
  auto settings = config::load_settings(options.config);
  settings.job = options.job;
  settings.range.irreversible_only |= !options.job.empty();
  redis::connection redis{settings.redis};
  auto plan = compute_plan(settings, 0, redis);
  for (std::size_t node_index = 1; plan.failure && node_index < settings.ship.urls.size(); ++node_index)
    plan = compute_plan(settings, node_index, redis);

  print(options.json ? format_plan_json(plan) : format_plan_text(plan));
  if (plan.failure)
    throw operation_error{plan.failure->kind, "start would fail with this error ({})",
                          get_error_code(plan.failure->kind)};
}

void run_reset(const reset_options& options) {
  opened_index index{options};
  const auto& keys = index.keys;
  if (!redis::has_index(index.redis, keys))
    throw operation_error{error_kind::refused, "chain {} has no index to reset", keys.chain_id_hex};
  const auto block = redis::read_sync_block_text(index.redis, keys);
  const auto effect = fmt::format(
      "drop the checkpoint ({}) and the ABI history of chain {}. The next start begins at start.from, and a fork event "
      "makes consumers roll back the blocks that are published again. The stream and its subscriptions are kept",
      block ? "block " + escape_unprintable(*block) : "no block", keys.chain_id_hex);
  if (options.dry_run) return print("This would " + effect + ".\n");
  if (!options.is_confirmed) throw operation_error{error_kind::refused, "this would {}. Add --yes to confirm", effect};

  redis::lease lease{keys, redis::make_process_identity(), milliseconds{10'000}};
  if (const auto leader = lease.acquire(index.redis))
    throw operation_error{error_kind::refused,
                          "{} is running as the leader of this index. Stop it and any standby first", *leader};
  const auto irreversible = redis::read_irreversible_block_text(index.redis, keys);
  const auto generation = redis::reset_index(index.redis, keys);
  redis::write_journal(
      index.redis, keys, lease.holder,
      {"reset", fmt::format("the operator ended generation {} at block {}", generation - 1, block.value_or("0"))});
  lease.release(index.redis);
  print(fmt::format("The next start begins generation {}.\n", generation));
  if (const auto irreversible_num = parse_number<std::uint32_t>(irreversible);
      irreversible_num > 0U && irreversible != block)
    print(fmt::format(
        "Blocks after {} were not yet irreversible. Consumers keep them unless start.from is {} or lower.\n",
        *irreversible_num, *irreversible_num + 1));
}

}  // namespace windlass::tools
