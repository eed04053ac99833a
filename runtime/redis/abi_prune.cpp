#include "runtime/redis/abi_prune.hpp"

#include <set>

#include "runtime/base/text.hpp"
#include "runtime/redis/abi_retention.hpp"
#include "runtime/redis/checkpoint.hpp"

namespace windlass::redis {
namespace {

class abi_pruner {
 public:
  abi_pruner(connection& redis, const prune_request& request, std::map<name, prune_count>& counts)
      : redis_{redis}, request_{request}, counts_{counts} {}

  /// Returns the accounts whose versions were removed.
  std::vector<name> prune_versions(const std::string& key, std::uint32_t cutoff_block) {
    std::vector<name> pruned_accounts;
    std::map<name, std::vector<stored_version>> histories;
    for (const auto& version : read_versions(redis_, key, 0, UINT32_MAX))
      if (request_.contract.value_or(version.account) == version.account && version.hash)
        histories[version.account].push_back(version);
    for (const auto& [account, history] : histories) {
      const auto old_count = static_cast<std::size_t>(
          std::ranges::upper_bound(history, cutoff_block, {}, &stored_version::block_num) - history.begin());
      const auto prunable_count = counts_[account].add_versions(old_count, history.size());
      if (prunable_count == 0 || request_.is_dry_run) continue;
      // A tombstone replaces each version, so that a backfill of those blocks detects that their ABI is unknown.
      command_list commands{{"ZREM", key}, {"ZADD", key}};
      for (const auto& version : std::span{history}.first(prunable_count)) {
        commands[0].push_back(version.format_member());
        commands[1].push_back(std::to_string(version.block_num));
        commands[1].push_back(stored_version{account, version.block_num}.format_member());
      }
      run_transaction(redis_, commands);
      pruned_accounts.push_back(account);
    }
    return pruned_accounts;
  }

  /// Returns false, and deletes nothing, if a concurrent commit changed the versions.
  bool delete_unused_bytes(const key_set& keys) {
    redis_.call({"WATCH", keys.abi_bytes});  // Every new version writes its bytes again.
    std::set<std::string> unused_hashes;
    for (const auto& hash : redis_.call({"HKEYS", keys.abi_bytes}).items) unused_hashes.insert(hash.text);
    for (const auto& key : scan_keys(redis_, keys.chain_prefix)) {
      if (key.ends_with(":versions"))
        for (const auto& version : read_versions(redis_, key, 0, UINT32_MAX))
          unused_hashes.erase(to_hex(version.hash.value_or(model::no_abi)));
      if (key.ends_with(":fetched"))
        for (const auto& entry : read_fetched_catalog(redis_, key).get_edits_since({}))
          for (const auto& hash : {entry.abi->hash, entry.abi->guessed_hash}) unused_hashes.erase(to_hex(hash));
    }
    command_list commands;
    for (const auto& hash : unused_hashes) commands.push_back({"HDEL", keys.abi_bytes, hash});
    return run_transaction(redis_, commands);
  }

 private:
  connection& redis_;
  const prune_request& request_;
  std::map<name, prune_count>& counts_;
};

}  // namespace

std::size_t prune_count::add_versions(std::size_t old_count, std::size_t total_count) {
  const auto prunable_count = std::max<std::size_t>(old_count, 1) - 1;
  removed_count += prunable_count;
  remaining_count += total_count - prunable_count;
  return prunable_count;
}

void prune_abis(connection& redis, const key_set& keys, const prune_request& request,
                std::map<name, prune_count>& counts) {
  abi_pruner pruner{redis, request, counts};
  // A fork can roll back to the last irreversible block. An index or backfill also needs the versions that were active
  // before its first block.
  const auto checkpoint = read_checkpoint(redis, keys).value_or(model::checkpoint_record{});
  auto index_cutoff_block = std::min(request.older_than, checkpoint.irreversible);
  auto scanned_cutoff_block = request.older_than;
  for (const auto& key : scan_keys(redis, keys.chain_prefix)) {
    const auto first_block =
        key.ends_with(":checkpoint")
            ? parse_number<std::uint32_t>(redis.call({"HGET", key, "first_block"}).text).value_or(0)
            : 0;
    if (first_block <= 1) continue;
    scanned_cutoff_block = std::min(scanned_cutoff_block, first_block - 1);
    if (key != keys.checkpoint) index_cutoff_block = std::min(index_cutoff_block, first_block - 1);
  }
  for (const auto account : pruner.prune_versions(keys.abi_versions, index_cutoff_block))
    reset_abi_usage(redis, keys, account);
  pruner.prune_versions(keys.scanned_versions, scanned_cutoff_block);
  // If concurrent ABI changes abort every attempt, the unused bytes remain until the next run.
  for (int attempt = 0; attempt < 3 && !request.is_dry_run; ++attempt)
    if (pruner.delete_unused_bytes(keys)) break;
}

}  // namespace windlass::redis
