// The options of a Redis connection.
#pragma once

#include <string>

#include "runtime/base/time.hpp"
#include "runtime/model/url.hpp"

namespace windlass::model {

struct redis_options {
  model::url url;
  std::string password;  ///< Overrides the password in `url`.
  std::string key_prefix;
  milliseconds timeout{10'000};
};

/// Returns the database that `url` selects by its path or by `?db=`. Throws an `invalid_config` error.
unsigned parse_redis_database(const url& url);

}  // namespace windlass::model
