// The options of the pipeline, with their defaults.
#pragma once

#include <optional>
#include <vector>

#include "runtime/base/digest.hpp"
#include "runtime/base/limits.hpp"
#include "runtime/base/time.hpp"
#include "runtime/model/publish_policy.hpp"
#include "runtime/model/url.hpp"

namespace windlass::model {

/// Which blocks are indexed, and how long after they appear.
struct range_options {
  enum class origin : std::uint8_t { head, first, block };

  origin from = origin::head;
  std::uint32_t from_block = 0;
  std::optional<std::uint32_t> stop_after;
  bool irreversible_only = false;
  std::uint32_t confirmations = 0;
};

struct reader_options {
  std::vector<url> nodes;
  std::size_t node_index = 0;
  milliseconds timeout{};
  range_options range;
  /// Used for a node that does not report its chain id, such as EOSIO 2.0.
  std::optional<digest> chain_id;
  std::optional<url> chain_url;
};

struct backpressure_options {
  bool is_enabled = true;
  std::uint64_t high_water = 100'000;
  std::uint64_t low_water = 50'000;
  std::uint64_t max_bytes = 512 * limits::mib;
  milliseconds poll_interval{200};
  std::uint64_t keep_event_count = 0;  ///< `xtrim.keepEvents`.
};

struct backoff_options {
  std::vector<double> delay_seconds{1, 2, 5, 15, 60};
  std::uint32_t max_attempts = 10;
};

/// The index that the settings describe.
struct index_identity {
  std::optional<digest> chain_id;
  std::string environment;
  std::string job;
  range_options range;
  publish_policy policy;
  std::optional<model::number_format> number_format;
};

}  // namespace windlass::model
