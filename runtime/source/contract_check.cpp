#include "runtime/source/contract_check.hpp"

#include <set>

#include "runtime/base/log.hpp"

namespace windlass::sources {
namespace {

constexpr log::channel logger{"reader"};

std::set<name> get_listed_contracts(const model::publish_policy& policy) {
  auto patterns = policy.contracts;
  for (const auto* const rules : {&policy.include, &policy.exclude})
    for (const auto& rule : *rules) patterns.append_range(rule.contract);
  std::set<name> contracts;
  for (const auto& pattern : patterns)
    if (const auto contract = parse_name(pattern)) contracts.insert(*contract);
  return contracts;
}

}  // namespace

void report_unknown_contracts(const model::publish_policy& policy, const chain_api& api) {
  // The check must be short, because the caller is not reading the node's socket during it.
  constexpr milliseconds check_timeout{2000};
  const auto deadline = steady::now() + check_timeout;
  auto limited_api = api;
  limited_api.set_timeout(std::min(api.get_timeout(), check_timeout / 2));
  const auto result = try_invoke([&] {
    for (const auto contract : get_listed_contracts(policy)) {
      if (steady::now() > deadline)
        throw operation_error{error_kind::chain_api, "{} did not respond for all contracts within {} ms",
                              api.get_origin(), check_timeout.count()};
      if (const auto abi = limited_api.get_raw_abi(contract); !abi || abi->empty())
        logger.warn("contract_not_found", "publish lists the contract {}, but {}", to_string(contract),
                    abi ? "that account has no ABI" : "the chain has no such account");
    }
  });
  if (!result && !has_error(result, error_kind::interrupted))
    logger.warn("contract_check_failed", "could not check the listed contracts: {}", result.error().message);
}

void report_unknown_contracts(const model::publish_policy& policy, const model::batch& first_batch) {
  for (const auto contract : get_listed_contracts(policy)) {
    const auto* const known_abi = first_batch.abis.find(contract);
    if (known_abi == nullptr && !first_batch.abis.is_complete)
      logger.warn("contract_check_failed",
                  "publish lists the contract {}, but its existence cannot be checked without the chain API",
                  to_string(contract));
    else if (known_abi == nullptr || known_abi->hash == model::no_abi)
      logger.warn("contract_not_found",
                  "publish lists the contract {}, but at block {} the chain has no such contract yet",
                  to_string(contract), first_batch.blocks.front().metadata.position.num);
  }
}

}  // namespace windlass::sources
