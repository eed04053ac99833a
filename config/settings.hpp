// Every setting, with its default. docs/configuration.md describes them.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "runtime/base/digest.hpp"
#include "runtime/base/log.hpp"
#include "runtime/model/api_options.hpp"
#include "runtime/model/options.hpp"
#include "runtime/model/publish_policy.hpp"
#include "runtime/model/redis_options.hpp"

namespace windlass::config {

enum class abi_fallback : std::uint8_t { rpc_current, fail };

/// Paths of PEM files. Either all three are set or none is.
struct tls_files {
  std::string cert;
  std::string key;
  std::string ca;

  bool is_enabled() const { return !cert.empty(); }
};

struct settings {
  struct {
    std::vector<model::url> urls;
    milliseconds timeout{10'000};
  } ship;
  struct {
    std::optional<model::url> url;
    std::optional<digest> id;
    std::string environment_id;
  } chain;
  model::redis_options redis;

  model::range_options range;
  model::backpressure_options backpressure;
  model::backoff_options reconnect;
  model::publish_policy publish;
  std::optional<model::number_format> number_format;  ///< When unset, an existing index keeps its format.
  abi_fallback abi_fallback_mode = abi_fallback::rpc_current;
  std::uint32_t decoder_count = 2;
  milliseconds lease_ttl{5000};
  bool handle_signals = true;

  struct {
    bool enabled = true;
    milliseconds interval{60'000};
  } trim;
  struct {
    log::level level = log::level::info;
    bool pretty = false;
    double progress_seconds = 10;
    std::optional<std::uint32_t> live_threshold_blocks;
  } logger;
  std::string http_host = "127.0.0.1";
  struct {
    bool enabled = false;
    std::uint16_t port = 9090;
    double lag_threshold_seconds = 30;
  } health;
  struct {
    bool enabled = false;
    std::uint16_t port = 9100;
  } metrics;
  struct {
    std::optional<model::host_port> listen;
    tls_files tls;
  } cluster;
  model::api_options api;

  /// The name of the backfill that this process runs; empty for the live index. Set by the command, not the file.
  std::string job;
  /// `start --change-filter`: this process may be the standby of a leader that has another filter.
  bool change_filter = false;

  model::index_identity get_index_identity() const {
    return {.chain_id = chain.id,
            .environment = chain.environment_id,
            .job = job,
            .range = range,
            .policy = publish,
            .number_format = number_format};
  }
  model::reader_options get_source_options(std::size_t node_index) const {
    return {.nodes = ship.urls,
            .node_index = node_index,
            .timeout = ship.timeout,
            .range = range,
            .chain_id = chain.id,
            .chain_url = chain.url};
  }
  std::set<std::uint16_t> get_http_ports() const {
    std::set<std::uint16_t> ports;
    if (health.enabled) ports.insert(health.port);
    if (metrics.enabled) ports.insert(metrics.port);
    return ports;
  }
  /// With `abiFallback: fail`, no ABI is fetched even if `chain.url` is set.
  bool should_fetch_abis() const { return chain.url && abi_fallback_mode == abi_fallback::rpc_current; }
};

}  // namespace windlass::config
