// Parses and checks the `api.*` settings.
#pragma once

#include "config/startup_check.hpp"
#include "config/value.hpp"

namespace windlass::config {

/// Unlike `model::parse_host_port`, accepts port 0.
model::host_port parse_listen_address(const value& input);
std::string parse_api_token(const value& input);
std::string parse_origin(const value& input);

/// The TLS files are optional to check, because only the user of `serve` needs permission to read them.
std::vector<startup_problem> find_api_problems(const model::api_options& api, bool should_load_tls_files);

}  // namespace windlass::config
