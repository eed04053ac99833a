// The names of all Redis keys. docs/storage.md describes their contents.
#pragma once

#include <string>
#include <vector>

#include "runtime/base/digest.hpp"
#include "runtime/redis/connection.hpp"

namespace windlass::redis {

// A stream entry has either the field `data` with one JSON event, or the field `msgpack` with consecutive events
// followed by `first`, the ordinal: the number of events that the index published before them.
inline constexpr std::string_view json_field = "data";
inline constexpr std::string_view msgpack_field = "msgpack";
inline constexpr std::string_view ordinal_field = "first";

/// The keys of one index: a chain's live index or, if `job` is not empty, one of its backfills.
struct key_set {
  key_set(std::string key_prefix, const digest& id, const std::string& job = {});

  // These keys have parser2's names, because its consumers read them.
  std::string get_subscriptions_key() const { return prefix + "parser2:subs"; }
  std::string get_lock_key(const std::string& subscription) const {
    return prefix + "parser2:sub:" + subscription + ":lock";
  }
  std::string get_failures_key(const std::string& subscription) const {
    return prefix + "parser2:sub:" + subscription + ":failures";
  }
  std::string get_dead_letters_key(const std::string& subscription) const {
    return prefix + "ce:parser2:" + chain_id_hex + ":dead:" + subscription;
  }
  std::string get_parser2_abi_key(const std::string& account) const { return prefix + "parser2:abi:" + account; }

  std::string prefix;
  digest chain_id;
  std::string chain_id_hex;
  bool is_job;
  std::string stream;
  /// The sync hash: parser2's checkpoint, with the last block's number and id and the time. Each commit updates it.
  std::string sync;

  /// `windlass:<chain>:`, the prefix of all the keys below.
  std::string chain_prefix;
  // Keys that belong to this index.
  std::string checkpoint, lease, fence, blocks, forks, abi_versions, abi_fetched, journal, status, standby, trimmed;
  std::string abi_reversible, abi_current, abi_usage, last_trimmed, holds;
  // Keys that all indexes of the chain share.
  std::string abi_bytes, abi_references, scanned_versions, scanned_ranges;
};

/// Returns every key that begins with `prefix`.
std::vector<std::string> scan_keys(connection& redis, std::string_view prefix);

/// Returns the ids of the chains for which windlass or parser2 has written keys to this Redis. A chain that has only a
/// journal counts if there is no other.
std::vector<digest> find_indexed_chains(connection& redis, const std::string& key_prefix);

}  // namespace windlass::redis
