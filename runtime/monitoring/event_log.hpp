// Logs each event of a commit, for `logger.liveThresholdBlocks`.
#pragma once

#include "runtime/model/commit.hpp"

namespace windlass::monitoring {

void log_events(const model::commit& commit);

}  // namespace windlass::monitoring
