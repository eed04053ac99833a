// The options of `windlass serve`.
#pragma once

#include <string>
#include <vector>

#include "runtime/base/limits.hpp"
#include "runtime/base/time.hpp"
#include "runtime/model/url.hpp"

namespace windlass::model {

struct api_options {
  host_port listen{"127.0.0.1", 9080};
  std::vector<std::string> tokens;           ///< If empty, every client is accepted.
  std::vector<std::string> allowed_origins;  ///< In lowercase.
  std::string tls_cert_path;
  std::string tls_key_path;
  bool is_behind_tls_proxy = false;
  std::size_t max_connections = limits::api_connections;
  milliseconds timeout{30'000};  ///< For a client that sends nothing, or that does not read.

  bool uses_tls() const { return !tls_cert_path.empty(); }
  /// For the TLS handshake, the HTTP request and the `subscribe` message together.
  milliseconds get_handshake_timeout() const { return timeout / 3; }
  milliseconds get_ping_interval() const { return timeout / 6; }
};

}  // namespace windlass::model
