// Prevents a process with a different filter from becoming a standby, because it would change the content of the stream
// at the next failover.
#pragma once

#include "runtime/model/options.hpp"
#include "runtime/redis/lease.hpp"

namespace windlass::redis {

/// Describes the settings that determine which events are published.
std::string describe_filter(const model::index_identity& identity);

/// Throws a `filter_mismatch` error if the filter of a running leader differs from that of `candidate`. A lease
/// outlives a crashed process, so this waits until the lease is renewed or expires.
void check_leader_filter(connection& redis, const lease& candidate, cancellation_event& cancellation);

}  // namespace windlass::redis
