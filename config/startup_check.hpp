// Settings that are consistent, but with which `start` cannot begin a new index.
#pragma once

#include "config/settings.hpp"

namespace windlass::config {

struct startup_problem {
  std::string key;
  std::string message;  ///< Continues a sentence that begins with `key`.
};

/// Opens no connection, so it finds only problems that do not depend on the node or Redis.
std::vector<startup_problem> find_startup_problems(const settings& values);

}  // namespace windlass::config
