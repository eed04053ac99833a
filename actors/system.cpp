#include "actors/system.hpp"

#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/io/middleman.hpp>
#include <caf/scoped_actor.hpp>
#include <sstream>

#include "actors/context.hpp"
#include "actors/links.hpp"
#include "runtime/base/exit.hpp"
#include "runtime/base/log.hpp"
#include "runtime/monitoring/endpoints.hpp"

namespace windlass::actors {
namespace {

// A crashed, frozen or unreachable peer is dropped after `connection_timeout` plus at most one `heartbeat_interval`.
constexpr milliseconds heartbeat_interval{500};
constexpr milliseconds connection_timeout{3000};
constexpr milliseconds rejoin_interval{250};
constexpr milliseconds shutdown_timeout{3000};
/// The timeout applies to the whole supervision tree, so that an inspection completes within one second.
constexpr msg::status_request status_request{600};
constexpr milliseconds reply_timeout{900};

struct system_config : caf::actor_system_config {
  system_config(const caf_options& options, bool is_networked) {
    add_message_types<caf::id_block::windlass>();
    set("scheduler.policy", caf::atom("sharing"));  // Work stealing polls, which costs 1.4 % of a core when idle.
    set("scheduler.max-threads", 2);                // Decoders and I/O have dedicated threads.
    set("scheduler.max-throughput", 64);
    if (is_networked) {
      load<caf::io::middleman>();
      // CAF's handshake rejects a peer with a different identifier before any message with a different layout is read.
      set("middleman.app-identifiers", std::vector<std::string>{"windlass-" WINDLASS_VERSION});
      set("middleman.heartbeat-interval", caf::timespan{heartbeat_interval});
      set("middleman.connection-timeout", caf::timespan{connection_timeout});
      set("middleman.workers", 0);
    }
    string_list arguments;
    for (const auto& option : options) arguments.push_back("--" + option);
    std::istringstream empty_config_file;
    if (const auto error = parse(arguments, empty_config_file))
      throw operation_error{error_kind::refused, "--caf: {}", to_string(error)};
  }
};

/// Exits the process with `result` after `shutdown_timeout`, because CAF waits indefinitely for a hung actor.
void set_exit_deadline(std::optional<deadline_timer>& timer, const error_or<>& result) {
  timer.emplace(shutdown_timeout, [result] {
    int exit_status = 0;
    if (!result) {
      log_fatal_error(result.error());
      exit_status = get_exit_status(result.error().kind);
    }
    write_final_output(result, exit_status);
    std::quick_exit(exit_status);
  });
}

template <class Reply, class Actor, class Request>
Reply request_sync(const Actor& actor, Request request, milliseconds timeout = reply_timeout) {
  const caf::scoped_actor self{actor.home_system()};
  std::optional<Reply> reply;
  self->request(actor, timeout, std::move(request))
      .receive([&](Reply& response) { reply = std::move(response); }, [](const caf::error&) {});
  if (!reply)
    throw operation_error{error_kind::peer_unreachable, "the indexer did not reply within {} ms", timeout.count()};
  return std::move(*reply);
}

/// Returns when `actor` has quit or become unreachable. Throws when `cancellation` is cancelled.
template <class Actor>
void wait_for_termination(caf::actor_system& system, const Actor& actor, cancellation_event& cancellation) {
  const auto has_terminated = std::make_shared<std::atomic<bool>>(false);
  // `watched` is a parameter because CAF dereferences a null pointer when it spawns a function without arguments.
  const auto watcher_behavior = [=, &cancellation](caf::event_based_actor* self,
                                                   const Actor& watched) -> caf::behavior {
    self->monitor(watched);
    self->set_down_handler([=, &cancellation](const caf::down_msg&) {
      *has_terminated = true;
      cancellation.wake();
      self->quit();
    });
    return {[self](msg::stop_atom) { self->quit(); }};
  };
  const auto watcher = system.spawn(watcher_behavior, actor);
  const auto result = try_invoke([&] {
    while (!*has_terminated) cancellation.wait(-1, 0, std::chrono::hours{24});
  });
  caf::anon_send(watcher, msg::stop_atom_v);
  throw_if_error(result);
}

/// Runs `work` in an actor system that is connected to the indexer. Returns false without connecting if `peer.caf` only
/// requested output, such as help text.
///
/// Each connection has a new actor system, and therefore a new node id. With a reused id, CAF would resume where the
/// previous connection ended, and neither side would detect the lost messages.
bool run_with_connection(const peer_options& peer, const net::stream_options& options,
                         const std::function<void(const msg::membership&)>& work) {
  system_config config{peer.caf, true};
  if (config.cli_helptext_printed) return false;
  auto indexer_link = open_link(peer.indexer, peer.tls, options);
  caf::actor_system system{config};
  const auto indexer = connect_to_published_actor(system, std::move(indexer_link), options.timeout);
  if (!indexer)
    throw operation_error{
        error_kind::peer_unreachable,
        "{} rejected the connection or did not reply. It must be the cluster.listen of windlass " WINDLASS_VERSION
        ", and both sides need certificates from the same CA, or no certificates",
        peer.indexer.str()};
  work(caf::actor_cast<msg::membership>(indexer));
  return true;
}

}  // namespace

void log_fatal_error(const operation_error& error) {
  const auto code = get_error_code(error.kind);
  log::channel{"supervisor"}.error({"fatal_error", code}, "{} ({})", error.message, code);
}

void run_indexer(const config::settings& settings, const caf_options& caf, cancellation_event& cancellation) {
  system_config config{caf, settings.cluster.listen.has_value()};
  if (config.cli_helptext_printed) return;
  context shared{settings};
  std::optional<deadline_timer> deadline;
  {
    caf::actor_system system{config};
    const auto supervisor = spawn_supervisor(system, shared);
    const auto result = try_invoke([&] {
      std::optional<cluster_port> port;  // Peers see the Supervisor as a `membership`.
      if (const auto& address = settings.cluster.listen)
        port.emplace(caf::actor_cast<caf::actor>(supervisor), *address, settings.cluster.tls);
      const monitoring::endpoints http{
          {settings.http_host, settings.get_http_ports(), settings.health.lag_threshold_seconds},
          shared.metrics,
          [&](bool include_actors) {
            auto report = request_sync<model::index_report>(supervisor, msg::report_atom_v);
            if (include_actors) report.actors = request_sync<msg::status_tree>(supervisor, status_request).actors;
            return report;
          }};
      wait_for_termination(system, supervisor, cancellation);
    });
    const bool is_signal = has_error(result, error_kind::interrupted);
    set_exit_deadline(deadline, result ? shared.result : is_signal ? get_signal_result(settings) : result);
    caf::anon_send(supervisor, msg::stop_atom_v);
    if (!is_signal) throw_if_error(result);
  }
  throw_if_error(shared.result);
}

void run_decoder_node(const peer_options& peer, const std::string& host_name, std::uint32_t decoder_count,
                      cancellation_event& cancellation) {
  constexpr log::channel logger{"decoder"};
  abi::abi_cache cache;
  std::atomic target_decoder_count = decoder_count;
  std::string last_error_message;
  std::optional<deadline_timer> deadline;
  const auto run_host = [&](const msg::membership& indexer) {
    auto& system = indexer.home_system();
    const auto host = spawn_decoder_host(system, cache, host_name, target_decoder_count);
    caf::anon_send(host, caf::join_atom_v, caf::actor_cast<caf::actor>(indexer));
    logger.info("cluster_joined", "joined {} as {}", peer.indexer.str(), host_name);
    last_error_message.clear();
    const auto wait_result = try_invoke([&] { wait_for_termination(system, indexer, cancellation); });
    if (!wait_result)
      set_exit_deadline(deadline, {});
    else
      logger.warn("cluster_disconnected", "lost the connection to the indexer at {}", peer.indexer.str());
    caf::anon_send_exit(host, caf::exit_reason::user_shutdown);
  };
  const net::stream_options options{connection_timeout, {cancellation_ptr{}, &cancellation}};
  bool should_rejoin = true;
  while (should_rejoin && !cancellation.is_cancelled()) {
    const auto result = try_invoke([&] { should_rejoin = run_with_connection(peer, options, run_host); });
    if (has_error(result, error_kind::refused)) throw operation_error{result.error()};
    if (!result && !cancellation.is_cancelled() && last_error_message != result.error().message) {
      last_error_message = result.error().message;
      logger.warn("cluster_join_failed", "{}; retrying", last_error_message);
    }
    ignore_errors([&] { cancellation.sleep(rejoin_interval); });
  }
}

void inspect_indexer(const peer_options& peer, const std::function<bool(std::vector<model::actor_status>)>& on_status) {
  run_with_connection(peer, {reply_timeout}, [&](const msg::membership& indexer) {
    while (on_status(request_sync<msg::status_tree>(indexer, status_request).actors)) {
    }
  });
}

std::string scale_decoders(const peer_options& peer, const std::string& host_name, std::uint32_t decoder_count) {
  msg::scale_response response{.succeeded = true};
  run_with_connection(peer, {connection_timeout}, [&](const msg::membership& indexer) {
    response =
        request_sync<msg::scale_response>(indexer, msg::scale_request{host_name, decoder_count}, connection_timeout);
  });
  if (!response.succeeded) throw operation_error{error_kind::refused, "{}", response.message};
  return response.message;
}

}  // namespace windlass::actors
