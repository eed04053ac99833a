// TLS between the hosts of a cluster. A peer is accepted if the cluster's CA signed its certificate. The name in the
// certificate is not checked.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runtime/net/stream.hpp"

struct ssl_st;

namespace windlass::net {

/// Never blocks, and does not own its socket.
class tls_session {
 public:
  /// Both return the transferred byte count, 0 if the socket is not ready, and nullopt after the connection has ended.
  std::optional<std::size_t> read(void* out, std::size_t count);
  std::optional<std::size_t> write(const void* bytes, std::size_t count);
  /// Returns the number of bytes that were already read from the socket, and that polling therefore does not report.
  std::size_t get_buffered_bytes() const;

 private:
  friend class mutual_tls;
  std::shared_ptr<ssl_st> ssl_;
};

class mutual_tls {
 public:
  enum class role : std::uint8_t { server, client };

  /// Takes paths of PEM files, and throws an `invalid_config` error that describes any problem with them.
  mutual_tls(const std::string& cert_path, const std::string& key_path, const std::string& ca_path);

  /// Throws a `peer_unreachable` error unless the peer is authenticated within `options.timeout`.
  tls_session perform_handshake(int socket, role local_role, const stream_options& options) const;

 private:
  tls_context context_;
};

}  // namespace windlass::net
