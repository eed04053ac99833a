// Stores ABIs in Redis: the bytes once per hash, and each account's hash for each block that changed it.
#pragma once

#include "runtime/model/commit.hpp"
#include "runtime/redis/keys.hpp"

namespace windlass::redis {

using command_list = std::vector<std::vector<std::string>>;

/// The ABI that `account` set in block `block_num`, or a tombstone, which marks that pruning has removed that version.
struct stored_version {
  name account{};
  std::uint32_t block_num = 0;
  std::optional<digest> hash;  ///< `model::no_abi` for no ABI. Unset in a tombstone.

  /// The sorted set member for this version. Its score is `block_num`.
  std::string format_member() const;
};

/// Stores the bytes of `abi`, and exempts them from being freed by a commit.
command_list make_permanent_bytes_commands(const key_set& keys, const model::abi_blob& abi);
/// Stores `versions` in the sorted set `key`, and their bytes.
command_list make_version_commands(const key_set& keys, const std::string& key,
                                   std::span<const model::abi_version> versions);
command_list make_fetched_commands(const key_set& keys, const model::fetched_abis& fetched);
/// Returns every command with which the transaction of `commit` changes the stored ABIs.
command_list make_abi_commands(const key_set& keys, const model::commit& commit);

/// Reads the versions from `first_block` to `last_block`, in block order. Up to block `compact_through`, only each
/// account's newest version is kept, so that memory usage depends on the number of accounts and not on the length of
/// their history.
std::vector<stored_version> read_versions(connection& redis, const std::string& key, std::uint32_t first_block,
                                          std::uint32_t last_block, std::uint32_t compact_through = 0);
/// Reads the fetched ABIs as stored: `guessed_through_block` is the chain API's head, even in an unverified entry.
model::abi_catalog read_fetched_entries(connection& redis, const std::string& key);
/// Reads the fetched ABIs for decoding: an unverified entry is marked as a guess for every block.
model::abi_catalog read_fetched_catalog(connection& redis, const std::string& key);

/// A `storage_format` error for an ABI whose bytes are not in Redis.
struct missing_abi_error : operation_error {
  missing_abi_error(operation_error cause, const digest& missing_hash)
      : operation_error{std::move(cause)}, hash{missing_hash} {}

  digest hash;
};
/// Throws `missing_abi_error` if one of `hashes` is not stored.
std::vector<model::abi_blob_ptr> read_blobs(connection& redis, const key_set& keys, std::span<const digest> hashes);
/// The size in bytes of each ABI, or 0 if it is missing.
std::vector<std::int64_t> read_blob_sizes(connection& redis, const key_set& keys, std::span<const digest> hashes);

/// Stores the bytes of ABIs permanently, in transactions of a bounded number of commands.
class blob_writer {
 public:
  blob_writer(connection& redis, const key_set& keys) : redis_{redis}, keys_{keys} {}

  void add_blob(const model::abi_blob& abi);
  /// Call after the last `add_blob`.
  void flush();

 private:
  connection& redis_;
  const key_set& keys_;
  command_list commands_;
};

/// Runs `commands` as one transaction. Returns false if a watched key has changed.
bool run_transaction(connection& redis, const command_list& commands);

}  // namespace windlass::redis
