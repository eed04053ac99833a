// What the actors of one indexer share, and the functions that spawn them.
#pragma once

#include <caf/actor_registry.hpp>
#include <caf/actor_system.hpp>
#include <caf/send.hpp>
#include <caf/stateful_actor.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <variant>

#include "config/settings.hpp"
#include "messages/actors.hpp"
#include "runtime/abi/abi_cache.hpp"
#include "runtime/monitoring/metrics.hpp"

namespace windlass::actors {

/// Outlives the actors.
struct context {
  const config::settings& settings;
  abi::abi_cache abi_cache{limits::abi_cache_bytes};
  monitoring::metrics metrics;
  std::atomic<std::uint32_t> local_decoder_count = settings.decoder_count;
  /// The result of the process. The Supervisor replaces this default in an orderly shutdown.
  error_or<> result = std::unexpected{operation_error{error_kind::internal, "the supervisor actor crashed"}};
};

/// The result of a run that a signal stops. For a backfill that is a failure, since its caller expects the whole range.
inline error_or<> get_signal_result(const config::settings& settings) {
  if (settings.job.empty()) return {};
  return std::unexpected{operation_error{
      error_kind::interrupted, "the backfill {} was interrupted before block {}. Run the same command to resume it",
      settings.job, settings.range.stop_after.value_or(0)}};
}

/// The response to a request of an epoch that has ended. The Supervisor drops it.
inline std::unexpected<operation_error> make_abort_error() {
  return std::unexpected{operation_error{error_kind::interrupted, "the epoch was aborted"}};
}

msg::supervisor spawn_supervisor(caf::actor_system& system, context& shared);
msg::ship_reader spawn_ship_reader(const msg::supervisor& supervisor, context& shared);
msg::decoder_pool spawn_decoder_pool(const msg::supervisor& supervisor, context& shared);
msg::publisher spawn_publisher(const msg::supervisor& supervisor, context& shared);
msg::checkpointer spawn_checkpointer(const msg::supervisor& supervisor, context& shared);
/// A `scale_request` updates `decoder_count`, so that a restarted host keeps the size.
msg::decoder_host spawn_decoder_host(caf::actor_system& system, abi::abi_cache& abi_cache, const std::string& host_name,
                                     std::atomic<std::uint32_t>& decoder_count);
msg::decoder spawn_decoder(caf::actor_system& system, abi::abi_cache& abi_cache, const std::string& decoder_name);

/// Spawns an actor whose state is a `State{self, args...}`, and whose handlers come from `State::make_behavior`.
/// CAF 0.17 can only default-construct a state, hence the optional.
template <class Handle, class State, caf::spawn_options options = caf::no_spawn_options, class... Args>
Handle spawn_actor(caf::actor_system& system, std::string actor_name, const Args&... args) {
  struct named_state {
    std::string name;
    std::optional<State> value;
  };
  using self_pointer = Handle::template stateful_pointer<named_state>;
  // The name is an argument because CAF dereferences a null pointer to spawn a function that has none.
  const auto initialize = [args...](self_pointer self, std::string name) -> Handle::behavior_type {
    self->state.name = std::move(name);
    return self->state.value.emplace(self, args...).make_behavior();
  };
  return system.spawn<options>(initialize, std::move(actor_name));
}

/// Makes `actor` visible to inspection tools, replacing any actor of that name. Actors never look each other up.
/// CAF allows ten characters in `key`.
template <class Actor>
Actor register_actor(std::string_view key, Actor actor) {
  const auto atom = caf::atom_from_string({key.data(), key.size()});
  auto& registry = actor.home_system().registry();
  registry.erase(atom);
  registry.put(atom, actor);
  return actor;
}

/// Calls `executor.execute` for each action that a state machine has returned.
template <class Executor, class Action>
void execute_actions(Executor& executor, std::vector<Action> actions) {
  for (auto& action : actions) std::visit([&](auto& alternative) { executor.execute(std::move(alternative)); }, action);
}

}  // namespace windlass::actors
