// The state that the leader last reported, for `windlass status`.
#pragma once

#include "runtime/model/status.hpp"
#include "runtime/redis/keys.hpp"

namespace windlass::redis {

void write_status(connection& redis, const key_set& keys, const model::leader_status& status);
std::optional<model::leader_status> read_status(connection& redis, const key_set& keys);

}  // namespace windlass::redis
