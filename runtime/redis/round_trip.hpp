// Measures the latency to Redis.
#pragma once

#include <chrono>

#include "runtime/redis/keys.hpp"

namespace windlass::redis {

/// Returns the minimum of several samples, so that the load on Redis is not mistaken for network latency.
std::chrono::microseconds measure_round_trip_time(connection& redis, const key_set& keys);

}  // namespace windlass::redis
