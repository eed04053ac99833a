#include "runtime/redis/round_trip.hpp"

#include <algorithm>

namespace windlass::redis {

std::chrono::microseconds measure_round_trip_time(connection& redis, const key_set& keys) {
  auto minimum = steady::duration::max();
  for (int i = 0; i < 3; ++i) {
    const auto start_time = steady::now();
    redis.call({"TYPE", keys.stream});
    minimum = std::min(minimum, steady::now() - start_time);
  }
  return std::chrono::ceil<std::chrono::microseconds>(minimum);
}

}  // namespace windlass::redis
