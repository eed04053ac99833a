// Formats the indexer's status report as JSON and as text.
#pragma once

#include "runtime/model/checkpoint_record.hpp"
#include "runtime/model/status.hpp"

namespace windlass::monitoring {

struct health_status {
  bool is_ready = false;  ///< The process is indexing, and its lag is within the threshold.
  bool is_ok = false;     ///< The lag is within the threshold, or the process is a standby.
  std::string json;
};
health_status evaluate_health(const model::index_report& report, double lag_threshold_seconds);

/// Explains a pause that consumers cannot end, because they are waiting for finality. Empty in any other state.
std::string describe_finality_pause(const model::index_report& report);

std::string to_json(const model::index_report& report, int indent = -1);
std::string to_json(const std::vector<model::actor_status>& actors, int indent = -1);
std::string to_text(const model::index_report& report);
std::string to_text(const std::vector<model::actor_status>& actors);

/// Formats the indexed block, distance to the head, rate and remaining time. `last_block` is where the run will stop.
std::string format_progress_line(const model::index_report& report, std::optional<std::uint32_t> last_block);
/// Prefixes the progress line with a bar that starts at `first_block`, and truncates it to fit `column_count`.
std::string format_progress_bar(const model::index_report& report, std::uint32_t first_block,
                                std::optional<std::uint32_t> last_block, std::size_t column_count);

}  // namespace windlass::monitoring
