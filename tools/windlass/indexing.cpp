#include "tools/windlass/indexing.hpp"

#include <sched.h>
#include <unistd.h>

#include <csignal>

#include "config/loader.hpp"
#include "runtime/base/text.hpp"
#include "runtime/net/host_name.hpp"
#include "tools/windlass/common.hpp"

namespace windlass::tools {
namespace {

/// Runs `work` with a `cancellation_event`, which SIGTERM and SIGINT cancel if `handle_signals` is set.
void run_cancellable(bool handle_signals, const std::function<void(cancellation_event&)>& work) {
  std::signal(SIGPIPE, SIG_IGN);  // A closed peer connection or log pipe must not terminate the process.
  cancellation_event cancellation;
  std::optional<signal_watcher> signals;
  if (handle_signals) signals.emplace([&] { cancellation.cancel(); });
  work(cancellation);
}

/// Without SCHED_BATCH, a thread that a Redis reply wakes preempts a Redis on the same host, which is the bottleneck.
/// The policy does not reduce the process's CPU share, and threads that start later inherit it.
void use_batch_scheduling() {
  const sched_param no_priority{};
  sched_setscheduler(0, SCHED_BATCH, &no_priority);
}

void run_with_logging(const config::settings& settings, const actors::caf_options& caf) {
  use_batch_scheduling();
  log::configure({.threshold = settings.logger.level, .is_pretty = settings.logger.pretty, .uses_stdout = true});
  const auto result = try_invoke([&] {
    run_cancellable(settings.handle_signals,
                    [&](cancellation_event& cancellation) { actors::run_indexer(settings, caf, cancellation); });
  });
  if (result) return;
  // The error is also written to standard error, so a terminal with pretty logs would show it twice.
  if (!settings.logger.pretty || isatty(STDOUT_FILENO) == 0) actors::log_fatal_error(result.error());
  throw operation_error{result.error()};
}

actors::peer_options make_peer_options(const cluster_options& options) {
  actors::peer_options peer{.tls = options.tls, .caf = options.caf};
  if (const auto result = try_invoke([&] { peer.indexer = model::parse_host_port(options.address); }); !result)
    throw operation_error{error_kind::refused, "the indexer's address {}", result.error().message};
  if (const auto problem = config::find_cluster_problem(peer.indexer, peer.tls))
    throw operation_error{error_kind::refused, "{} {}. Specify --tls-cert, --tls-key and --tls-ca", peer.indexer.str(),
                          *problem};
  return peer;
}

/// Returns the actors named `root_name` and their descendants.
std::vector<model::actor_status> select_subtrees(const std::vector<model::actor_status>& tree,
                                                 const std::string& root_name) {
  std::vector<model::actor_status> selected;
  std::set<std::string> actor_names;
  constexpr auto no_root = UINT32_MAX;
  auto root_depth = no_root;
  for (auto actor : tree) {
    actor_names.insert(actor.name);
    if (actor.depth <= root_depth)
      root_depth = to_lowercase(actor.name) == to_lowercase(root_name) ? actor.depth : no_root;
    if (root_depth == no_root) continue;
    actor.depth -= root_depth;
    selected.push_back(actor);
  }
  std::string name_list;
  for (const auto& actor_name : actor_names) name_list += ' ' + actor_name;
  if (selected.empty())
    throw operation_error{error_kind::refused, "no actor is named {}. The actors are:{}", root_name, name_list};
  return selected;
}

}  // namespace

void start_indexer(const start_options& options) {
  auto settings = config::load_settings(options.config);
  settings.change_filter = options.change_filter;
  run_with_logging(settings, options.caf);
}

void run_backfill(const backfill_options& options) {
  if (options.to < options.from) throw operation_error{error_kind::refused, "--to must not be below --from"};
  auto settings = config::load_settings(options.config);
  settings.job = options.job;
  settings.range.from = model::range_options::origin::block;
  settings.range.from_block = options.from;
  settings.range.stop_after = options.to;
  // The job ends at its last block, so no later fork event could roll back an orphaned one.
  settings.range.irreversible_only = true;
  settings.range.confirmations = 0;
  // The live indexer listens on these ports.
  settings.health.enabled = false;
  settings.metrics.enabled = false;
  settings.cluster.listen.reset();
  settings.decoder_count = std::max(settings.decoder_count, 1U);
  run_with_logging(settings, options.caf);
}

void start_decoder_node(const cluster_options& options) {
  const auto peer = make_peer_options(options);
  const auto host_name = options.name.empty() ? fmt::format("{}-{}", net::get_host_name(), getpid()) : options.name;
  log::configure({.is_pretty = isatty(STDOUT_FILENO) != 0, .uses_stdout = true});
  run_cancellable(true, [&](cancellation_event& cancellation) {
    actors::run_decoder_node(peer, host_name, options.decoder_count, cancellation);
  });
}

void scale_pool(const cluster_options& options) {
  run_cancellable(false, [&](cancellation_event&) {
    print(escape_unprintable(actors::scale_decoders(make_peer_options(options), options.name, options.decoder_count)) +
          '\n');
  });
}

void inspect_actors(const cluster_options& options) {
  const auto peer = make_peer_options(options);
  run_cancellable(options.watch, [&](cancellation_event& cancellation) {
    actors::inspect_indexer(peer, [&](std::vector<model::actor_status> tree) {
      if (!options.name.empty()) tree = select_subtrees(tree, options.name);
      if (options.watch && !options.json) print(isatty(STDOUT_FILENO) != 0 ? "\x1b[H\x1b[2J" : "\n");
      print(options.json ? monitoring::to_json(tree, options.watch ? -1 : 2) + '\n' : monitoring::to_text(tree));
      flush_output();
      return options.watch && try_invoke([&] { cancellation.sleep(milliseconds{1000}); });
    });
  });
}

}  // namespace windlass::tools
