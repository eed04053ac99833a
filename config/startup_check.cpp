#include "config/startup_check.hpp"

#include <sys/un.h>

#include "runtime/base/error.hpp"

namespace windlass::config {
namespace {

using problem_list = std::vector<startup_problem>;

void check_abi_source(const settings& values, problem_list& problems) {
  using origin = model::range_options::origin;
  constexpr std::uint32_t first_logged_block = 2;  // On a node that started from genesis.
  const auto& range = values.range;
  const bool starts_at_initial_state =
      range.from == origin::first || (range.from == origin::block && range.from_block <= first_logged_block);
  if (starts_at_initial_state || values.should_fetch_abis()) return;
  const auto* const missing_settings = !values.chain.url && values.abi_fallback_mode == abi_fallback::fail
                                           ? "chain.url and abiFallback: rpc-current"
                                       : values.chain.url ? "abiFallback: rpc-current"
                                                          : "chain.url";
  problems.push_back(
      {"start.from",
       fmt::format("is {}, where a new index has no source of ABIs ({}). Set {}, or set start.from: first for a node "
                   "that has not pruned its history. 'windlass start' accepts this file only if Redis already has "
                   "the ABIs: from an existing index, from parser2 or from 'windlass abi scan'",
                   range.from == origin::head ? "head" : std::to_string(range.from_block),
                   get_error_code(error_kind::no_abi_source), missing_settings)});
}

void check_socket_path(const char* key, const model::url& address, problem_list& problems) {
  constexpr auto max_path_bytes = sizeof sockaddr_un::sun_path - 1;
  if (address.socket_path.size() > max_path_bytes)
    problems.push_back({key, fmt::format("has a path of {} bytes, but a Unix socket allows at most {}",
                                         address.socket_path.size(), max_path_bytes)});
}

void check_ports(const settings& values, problem_list& problems) {
  const auto& cluster = values.cluster.listen;
  if (!cluster || !values.get_http_ports().contains(cluster->port)) return;
  const auto is_wildcard = [](const std::string& host) { return host == "0.0.0.0" || host == "::"; };
  if (cluster->host == values.http_host || is_wildcard(cluster->host) || is_wildcard(values.http_host))
    problems.push_back(
        {"cluster.listen",
         fmt::format("uses port {}, which health.port or metrics.port also uses. Change one of them", cluster->port)});
}

}  // namespace

std::vector<startup_problem> find_startup_problems(const settings& values) {
  problem_list problems;
  check_abi_source(values, problems);
  for (const auto& address : values.ship.urls) check_socket_path("ship.url", address, problems);
  if (values.chain.url) check_socket_path("chain.url", *values.chain.url, problems);
  check_socket_path("redis.url", values.redis.url, problems);
  check_ports(values, problems);
  return problems;
}

}  // namespace windlass::config
