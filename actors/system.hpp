// The entry points of the commands that run actors. This header does not depend on CAF.
#pragma once

#include <functional>

#include "config/settings.hpp"
#include "runtime/base/cancellation_event.hpp"
#include "runtime/model/status.hpp"
#include "runtime/model/url.hpp"
#include "runtime/monitoring/report.hpp"

namespace windlass::actors {

/// Command-line options for CAF, such as `scheduler.enable-profiling` or `dump-config`.
using caf_options = std::vector<std::string>;

void log_fatal_error(const operation_error& error);

/// Runs the pipeline until the block range is complete or `cancellation` is cancelled. Throws any fatal error.
void run_indexer(const config::settings& settings, const caf_options& caf, cancellation_event& cancellation);

struct peer_options {
  model::host_port indexer;
  config::tls_files tls;
  caf_options caf;
};

/// Runs decoders for an indexer until `cancellation` is cancelled, and rejoins after every lost connection.
void run_decoder_node(const peer_options& peer, const std::string& host_name, std::uint32_t decoder_count,
                      cancellation_event& cancellation);

/// Calls `on_status` with the current supervision tree, repeatedly until it returns false.
void inspect_indexer(const peer_options& peer, const std::function<bool(std::vector<model::actor_status>)>& on_status);

/// Returns a description of the change. An empty `host_name` means the indexer's own decoders.
std::string scale_decoders(const peer_options& peer, const std::string& host_name, std::uint32_t decoder_count);

}  // namespace windlass::actors
