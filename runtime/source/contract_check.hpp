// Warns about contracts that the filter lists but that do not exist on the chain, to reveal typos in the settings.
#pragma once

#include "runtime/model/publish_policy.hpp"
#include "runtime/pipeline/batcher.hpp"
#include "runtime/source/chain_api.hpp"

namespace windlass::sources {

void report_unknown_contracts(const model::publish_policy& policy, const chain_api& api);
/// Uses the ABI catalog at the start of `first_batch` instead of the chain API.
void report_unknown_contracts(const model::publish_policy& policy, const model::batch& first_batch);

}  // namespace windlass::sources
