// parser2 can stop in the middle of a block. The events that it wrote must not be published again.
#pragma once

#include <set>

#include "runtime/model/batch.hpp"

namespace windlass::parser2 {

/// Removes the events in `published_ids` from the first block of an epoch, unless a fork event replaces that block.
void remove_published_events(model::decoded_batch& batch, const std::set<std::string>& published_ids);

}  // namespace windlass::parser2
