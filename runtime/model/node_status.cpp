#include "runtime/model/node_status.hpp"

#include <fmt/core.h>

namespace windlass::model {

namespace {

std::string describe_range(log_range range) {
  return range.begin < range.end ? fmt::format("for blocks {} to {}", range.begin, range.end - 1) : "disabled";
}

}  // namespace

std::string node_status::describe_ranges() const {
  return fmt::format("traces {} and deltas {}", describe_range(traces), describe_range(deltas));
}

}  // namespace windlass::model
