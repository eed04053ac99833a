// Addresses of nodes, chain APIs and Redis.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace windlass::model {

struct host_port {
  std::string host;
  std::uint16_t port = 0;

  std::string str() const;
  bool is_loopback() const;
};

/// Parses `HOST:PORT`, with an IPv6 address in brackets. Throws an `invalid_config` error.
host_port parse_host_port(std::string_view text);

struct url {
  std::string scheme;
  bool uses_tls = false;
  host_port address;
  std::string socket_path;  ///< The path of a Unix socket, which is used instead of `address`.
  std::string path;
  std::string query;
  std::string user;
  std::string password;

  /// Returns the scheme, host and port. Logs and status show nothing else, because paths and queries can contain API
  /// keys.
  std::string get_origin() const;
  /// Returns the complete URL, with `***` for the password and the query.
  std::string to_redacted_string() const;
};

/// `base_scheme` is `ws`, `http` or `redis`. Its TLS form (`wss`), `ws+unix:///path` and `unix:///path` are also
/// accepted. Throws an `invalid_config` error whose message does not include `text`.
url parse_url(std::string_view text, std::string_view base_scheme);

}  // namespace windlass::model
