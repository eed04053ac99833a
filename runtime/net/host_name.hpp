#pragma once

#include <string>

namespace windlass::net {

std::string get_host_name();

}  // namespace windlass::net
