#include "runtime/base/error.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "runtime/base/assert.hpp"

namespace windlass {
namespace {

struct error_traits {
  error_kind kind{};
  std::string_view code;
  subsystem origin{};
  retry_policy retry{};
  int exit_status = 1;
};

using enum retry_policy;

constexpr auto error_table = std::to_array<error_traits>({
    {error_kind::internal, "internal", subsystem::general, same_node},
    {error_kind::interrupted, "interrupted", subsystem::general, same_node},
    {error_kind::refused, "refused", subsystem::general, fatal},
    {error_kind::invalid_config, "invalid-config", subsystem::general, fatal},
    {error_kind::literal_password, "literal-password", subsystem::general, fatal, 2},
    {error_kind::wrong_chain, "wrong-chain", subsystem::source, other_node, 3},
    {error_kind::wrong_environment, "wrong-environment", subsystem::general, fatal, 4},
    {error_kind::no_common_anchor, "no-common-anchor", subsystem::source, other_node, 5},
    {error_kind::finality_violated, "finality-violated", subsystem::source, fatal, 6},
    {error_kind::state_mismatch, "state-mismatch", subsystem::source, other_node},
    {error_kind::malformed, "malformed", subsystem::source, any_node},
    {error_kind::unsupported_protocol, "unsupported-protocol", subsystem::source, other_node},
    {error_kind::node_unreachable, "node-unreachable", subsystem::source, any_node},
    {error_kind::node_stalled, "node-stalled", subsystem::source, any_node},
    {error_kind::node_behind, "node-behind", subsystem::source, any_node},
    {error_kind::node_lacks_range, "node-lacks-range", subsystem::source, other_node},
    {error_kind::data_missing, "data-missing", subsystem::source, any_node},
    {error_kind::unlinked_block, "unlinked-block", subsystem::source, any_node},
    {error_kind::temporary_file, "temporary-file", subsystem::general, fatal},
    {error_kind::no_abi_source, "no-abi-source", subsystem::source, other_node},
    {error_kind::unknown_abi, "unknown-abi", subsystem::decoding, fatal},
    {error_kind::chain_api, "chain-api", subsystem::decoding, same_node},
    {error_kind::decoders_lost, "decoders-lost", subsystem::decoding, same_node},
    {error_kind::peer_unreachable, "peer-unreachable", subsystem::general, same_node},
    {error_kind::redis_unreachable, "redis-unreachable", subsystem::redis, same_node},
    {error_kind::redis_unavailable, "redis-unavailable", subsystem::redis, same_node},
    {error_kind::redis_out_of_memory, "redis-out-of-memory", subsystem::redis, same_node},
    {error_kind::redis_auth, "redis-auth", subsystem::redis, fatal},
    {error_kind::redis_misconfigured, "redis-misconfigured", subsystem::redis, fatal},
    {error_kind::storage_format, "storage-format", subsystem::redis, fatal},
    {error_kind::lease_lost, "lease-lost", subsystem::redis, same_node},
    {error_kind::rival_writer, "rival-writer", subsystem::redis, fatal},
    {error_kind::filter_mismatch, "filter-mismatch", subsystem::redis, fatal},
    {error_kind::cursor_invalid, "cursor-invalid", subsystem::general, fatal},
    {error_kind::cursor_expired, "cursor-expired", subsystem::general, fatal},
    {error_kind::cursor_mismatch, "cursor-mismatch", subsystem::general, fatal},
});

const error_traits& get_traits(error_kind kind) {
  // A `kind` received from a cluster peer can have any byte value.
  const auto* const traits = std::ranges::find(error_table, kind, &error_traits::kind);
  return traits != error_table.end() ? *traits : get_traits(error_kind::internal);
}

}  // namespace

std::vector<error_kind> list_error_kinds() {
  return {std::from_range, error_table | std::views::transform(&error_traits::kind)};
}

std::string_view get_error_code(error_kind kind) {
  return get_traits(kind).code;
}

error_kind parse_error_code(std::string_view code) {
  const auto* const traits = std::ranges::find(error_table, code, &error_traits::code);
  return traits != error_table.end() ? traits->kind : error_kind::internal;
}

retry_policy get_retry_policy(error_kind kind) {
  return get_traits(kind).retry;
}

subsystem get_subsystem(error_kind kind) {
  return get_traits(kind).origin;
}

int get_exit_status(error_kind kind) {
  return get_traits(kind).exit_status;
}

}  // namespace windlass
