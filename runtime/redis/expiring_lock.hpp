// A lock that is one key with a TTL, whose value is its owner's token. Each operation compares the token atomically, so
// a former owner cannot affect the current one.
#pragma once

#include <string_view>

#include "runtime/redis/connection.hpp"

namespace windlass::redis {

/// Resets the TTL of `key` to `ttl`. Returns false if `key` has expired or its value is not `owner_token`.
[[nodiscard]] bool renew_lock(connection& redis, std::string_view key, std::string_view owner_token, milliseconds ttl);

/// Deletes `key` if its value is `owner_token`.
void release_lock(connection& redis, std::string_view key, std::string_view owner_token);

}  // namespace windlass::redis
