// Reads and writes the checkpoint in Redis, and reads the other keys that recovery needs.
#pragma once

#include "runtime/model/recovery_plan.hpp"
#include "runtime/redis/keys.hpp"

namespace windlass::redis {

/// Increase this only together with a migration: every later release must be able to read what a release stored.
inline constexpr std::string_view storage_format = "2";
/// Throws unless `actual_format` is `storage_format` or an earlier format.
void check_storage_format(const std::string& key, std::string_view actual_format);

/// Returns `number:id`, the form in which the checkpoint and the set of reversible blocks store a position.
std::string format_position(const model::block_position& block);

/// Returns the command that stores `checkpoint` under `key`.
std::vector<std::string> make_checkpoint_command(const std::string& key, const model::checkpoint_record& checkpoint);
/// Returns nullopt if `fields` is empty.
std::optional<model::checkpoint_record> parse_checkpoint(field_map fields, const key_set& keys);
std::optional<model::checkpoint_record> read_checkpoint(connection& redis, const key_set& keys);

/// The keys that a commit writes to, with their types.
std::vector<std::pair<std::string_view, std::string_view>> get_typed_keys(const key_set& keys);
/// Throws unless `type_reply`, the reply to TYPE, is `expected_type` or `none`.
void check_key_type(std::string_view key, std::string_view expected_type, const reply& type_reply);
/// Throws if this `maxmemory-policy` could evict the stream or the checkpoint.
void check_eviction_policy(std::string_view policy);

/// Does not modify Redis.
model::stored_index read_index(connection& redis, const key_set& keys);

/// Whether the checkpoint or the sync hash exists.
bool has_index(connection& redis, const key_set& keys);
// These return a field unparsed, so that a corrupt index can be described before it is reset.
std::optional<std::string> read_sync_block_text(connection& redis, const key_set& keys);
std::string read_irreversible_block_text(connection& redis, const key_set& keys);

/// Ends the index's generation, and returns the number of the next one. Keeps the stream and its groups. The caller
/// must hold the lease.
std::uint32_t reset_index(connection& redis, const key_set& keys);

}  // namespace windlass::redis
