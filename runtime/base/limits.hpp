// All fixed limits. docs/limits.md explains them to operators, and a test checks that both files agree.
#pragma once

#include <cstddef>
#include <cstdint>

namespace windlass::limits {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

// Input from a node.
inline constexpr std::size_t message_bytes = 1024 * mib;  // A block that contains a state snapshot is exempt.
inline constexpr std::size_t handshake_bytes = 1 * mib;
inline constexpr std::size_t state_row_bytes = 64 * mib;
inline constexpr std::size_t reversible_blocks = 10'000;

// Decoder resources that a contract can use.
inline constexpr std::size_t nesting_depth = 100;
inline constexpr std::size_t payload_output_base_bytes = 4 * kib;
inline constexpr std::size_t payload_output_per_input_byte = 64;
inline constexpr std::size_t small_payload_bytes = 16 * kib;
inline constexpr std::size_t large_payload_output_per_input_byte = 16;  // For the bytes after `small_payload_bytes`.
inline constexpr std::size_t payload_output_bytes = 32 * mib;
inline constexpr std::size_t transaction_output_bytes = 32 * mib;
inline constexpr std::size_t reduced_output_per_input_byte = 4;
inline constexpr std::size_t abi_bytes = 4 * mib;
inline constexpr std::size_t abi_items = 32'768;
inline constexpr std::size_t type_name_bytes = 256;
inline constexpr std::size_t webauthn_bytes = 4 * kib;  // Base58 takes quadratic time.
inline constexpr std::size_t abi_cache_bytes = 40 * mib;
inline constexpr std::size_t decoder_compiled_abi_bytes = 4 * mib;
inline constexpr std::size_t abi_disk_cache_bytes = 4096 * mib;
inline constexpr std::size_t abi_disk_cache_entries = 32'768;
inline constexpr std::size_t accounts_without_abi = 200'000;

// Redis storage for ABIs, excluding the current ABI of each account.
inline constexpr std::size_t superseded_abi_bytes_per_account = 16 * mib;
inline constexpr std::size_t superseded_abi_bytes = 256 * mib;
inline constexpr std::size_t reversible_abi_bytes_per_account = 1 * mib;

// Data in flight between the socket and Redis.
inline constexpr std::size_t batch_bytes = 256 * kib;
inline constexpr std::size_t batch_blocks = 1024;
inline constexpr std::size_t window_bytes = 12 * mib;
inline constexpr std::size_t window_blocks = 16'384;
inline constexpr std::size_t encoded_event_bytes = 16 * mib;
inline constexpr std::size_t commit_bytes = 2 * mib;
inline constexpr std::size_t low_latency_commit_bytes = 512 * kib;
inline constexpr std::size_t commits_in_flight = 3;  // One executing, one in transit, and one ready to send.
inline constexpr std::size_t msgpack_entry_events = 256;
inline constexpr std::size_t msgpack_entry_bytes = 60 * kib;
inline constexpr std::size_t batch_attempts = 5;
inline constexpr std::size_t decoders_per_host = 256;

// Consumers with a cursor, and the WebSocket API.
inline constexpr std::size_t cursor_bytes = 1 * kib;
inline constexpr std::size_t cached_final_bytes = 32 * mib;
inline constexpr std::size_t api_cached_bytes = 128 * mib;
inline constexpr std::size_t api_connections = 4096;
inline constexpr std::size_t api_message_bytes = 256 * kib;
inline constexpr std::size_t api_filters = 1000;
inline constexpr std::size_t api_unacknowledged_bytes = 4 * mib;

// Other limits.
inline constexpr std::size_t confirmations = 1000;
inline constexpr std::size_t journal_entries = 1000;
inline constexpr std::size_t config_bytes = 1 * mib;
inline constexpr std::size_t http_request_bytes = 8 * kib;
inline constexpr std::size_t http_connections = 64;
inline constexpr std::size_t http_reply_bytes = 8 * mib;

static_assert(batch_bytes * 8 <= window_bytes, "window_bytes must hold enough batches for several decoders");
static_assert(commit_bytes * 4 <= encoded_event_bytes, "decoder output must be able to exceed the commits in flight");
static_assert(abi_bytes * 4 / 3 < http_reply_bytes, "the largest ABI must fit in a chain API reply");

}  // namespace windlass::limits
