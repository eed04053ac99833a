#include "runtime/model/status.hpp"

#include <algorithm>
#include <array>

namespace windlass::model {
namespace {

/// Indexed by `backpressure_state`.
constexpr std::array<std::string_view, 5> limit_names{"", "", "high-water", "max-bytes", "redis-memory"};

}  // namespace

std::string_view get_phase_name(phase state) {
  constexpr std::array phase_names{"connecting",           "recovering", "standby",  "indexing", "paused",
                                   "waiting-for-decoders", "backoff",    "stopping", "stopped"};
  return phase_names.at(static_cast<std::size_t>(state));
}

std::string_view get_limit_name(backpressure_state state) {
  return limit_names.at(static_cast<std::size_t>(state));
}

backpressure_state parse_limit_name(std::string_view limit_name) {
  const auto* const found = std::ranges::find(limit_names, limit_name);
  return found == limit_names.end() ? backpressure_state::running
                                    : static_cast<backpressure_state>(found - limit_names.begin());
}

double index_report::get_lag_seconds() const {
  if (!checkpoint || !checkpoint->block_slot) return running_seconds;
  return std::max(0.0, static_cast<double>(get_unix_time_ms() - slot_to_unix_ms(*checkpoint->block_slot)) / 1000);
}

}  // namespace windlass::model
