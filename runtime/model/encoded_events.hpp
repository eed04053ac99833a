// A decoder's output.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "runtime/base/buffer.hpp"
#include "runtime/base/digest.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/name.hpp"

namespace windlass::model {

/// The size of one stream entry.
struct entry_extent {
  std::uint32_t bytes = 0;
  std::uint32_t event_count = 0;
};

enum class event_kind : std::uint8_t { action, delta, native_delta, fork, block };

inline constexpr std::array<std::string_view, 5> event_kind_names{"action", "delta", "native-delta", "fork", "block"};

struct event_counts {
  std::array<std::uint64_t, event_kind_names.size()> published{};
  std::uint64_t decoded_payload_count = 0;
  std::uint64_t decode_error_count = 0;

  event_counts& operator+=(const event_counts& other) {
    for (std::size_t i = 0; i < published.size(); ++i) published[i] += other.published[i];
    decoded_payload_count += other.decoded_payload_count;
    decode_error_count += other.decode_error_count;
    return *this;
  }
};

/// Contains payloads and their lengths but no Redis commands, so a decoder on another host can affect only the content
/// of events.
struct encoded_events {
  buffer payloads;
  std::vector<entry_extent> entries;
  std::vector<std::uint32_t> block_ends;  ///< For each block, the number of entries up to its end.
  event_counts counts;
  /// The error that prevented decoding the block after those in `block_ends`.
  std::optional<operation_error> failure;

  /// Whether the members are consistent with each other and with a batch of `block_count` blocks.
  bool is_consistent(std::size_t block_count) const {
    std::size_t bytes = 0;
    for (const auto& entry : entries) bytes += entry.bytes;
    return bytes == payloads.size() && (failure ? block_ends.size() < block_count : block_ends.size() == block_count) &&
           std::ranges::is_sorted(block_ends) && (block_ends.empty() ? 0 : block_ends.back()) == entries.size();
  }

  template <class Visitor>
  void for_each_payload(Visitor visit) const {
    const char* payload = payloads.view().data();
    for (const auto& entry : entries) {
      visit(std::string_view{payload, entry.bytes});
      payload += entry.bytes;
    }
  }
};

/// The ABIs that a decoder is missing. The batch is dispatched again once they are resolved.
struct missing_abis {
  std::vector<name> accounts;  ///< Accounts that are in neither catalog.
  std::vector<digest> hashes;  ///< ABIs that are in a catalog but not in the ABI cache.

  bool empty() const { return accounts.empty() && hashes.empty(); }
};

}  // namespace windlass::model
