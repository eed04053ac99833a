#include "runtime/redis/expiring_lock.hpp"

namespace windlass::redis {
namespace {

// PEXPIRE works when Redis is out of memory.
constexpr std::string_view renew_lock_script =
    "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('PEXPIRE', KEYS[1], ARGV[2]) or 0";
constexpr std::string_view release_lock_script =
    "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0";

}  // namespace

bool renew_lock(connection& redis, std::string_view key, std::string_view owner_token, milliseconds ttl) {
  return redis.call({"EVAL", renew_lock_script, "1", key, owner_token, std::to_string(ttl.count())}).number == 1;
}

void release_lock(connection& redis, std::string_view key, std::string_view owner_token) {
  redis.call({"EVAL", release_lock_script, "1", key, owner_token});
}

}  // namespace windlass::redis
