#include "runtime/redis/abi_prune.hpp"

#include "config/loader.hpp"
#include "runtime/compat/parser2/abi_prune.hpp"
#include "tools/windlass/abis.hpp"

namespace windlass::tools {

void prune_abis(const prune_options& options) {
  if (options.contract.empty() != options.all_contracts)
    throw operation_error{error_kind::refused, "specify either --contract or --all-contracts"};
  const auto only_contract = options.all_contracts ? std::nullopt : std::optional{parse_account_name(options.contract)};
  const auto settings = config::load_settings(options.config);
  redis::connection redis{settings.redis};
  // parser2's ABI keys have no chain id, so they can be pruned before windlass has created an index.
  std::optional<redis::key_set> keys;
  if (!options.chain_id.empty() || settings.chain.id ||
      !redis::find_indexed_chains(redis, settings.redis.key_prefix).empty())
    keys = opened_index{options}.keys;

  const redis::prune_request request{
      .contract = only_contract, .older_than = options.older_than, .is_dry_run = options.dry_run};
  std::map<name, redis::prune_count> counts;
  parser2::prune_abis(redis, settings.redis.key_prefix, request, counts);
  if (keys) redis::prune_abis(redis, *keys, request, counts);
  if (only_contract && counts.empty())
    throw operation_error{error_kind::refused, "no ABI of {} is stored", options.contract};
  redis::prune_count total;
  if (options.all_contracts && options.dry_run)
    print(fmt::format("{:<14}{:>12}{:>11}\n", "CONTRACT", "WOULD PRUNE", "REMAINING"));
  for (const auto& [contract, count] : counts) {
    if (options.all_contracts && options.dry_run)
      print(fmt::format("{:<14}{:>12}{:>11}\n", to_string(contract), count.removed_count, count.remaining_count));
    total = {total.removed_count + count.removed_count, total.remaining_count + count.remaining_count};
  }
  print(fmt::format("{} {} ABI versions; {} remaining. The version active at block {} is always kept.\n",
                    options.dry_run ? "Would prune" : "Pruned", total.removed_count, total.remaining_count,
                    options.older_than));
}

}  // namespace windlass::tools
