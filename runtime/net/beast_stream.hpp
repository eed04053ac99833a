// Adapts a `stream` for Beast. Only websocket.cpp and http.cpp include this header, to limit build time.
#pragma once

#include <boost/asio/buffer.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/beast/core/buffers_range.hpp>
#include <boost/beast/core/error.hpp>
#include <boost/beast/http/field.hpp>

#include "runtime/base/buffer.hpp"
#include "runtime/base/digest.hpp"
#include "runtime/net/stream.hpp"

namespace windlass::net {

/// Transport errors propagate through Beast as exceptions, so the error codes are never set.
class beast_stream {
 public:
  using executor_type = boost::asio::io_context::executor_type;

  explicit beast_stream(stream& transport) : transport_{transport} {}

  static executor_type get_executor() {
    static boost::asio::io_context unused_context;
    return unused_context.get_executor();
  }

  template <class Buffers>
  std::size_t read_some(const Buffers& buffers) {
    for (const auto part : boost::beast::buffers_range_ref(buffers)) {
      if (part.size() == 0) continue;
      auto* const out = static_cast<char*>(part.data());
      const auto count = transport_.read_some(out, part.size());
      if (recorded_input && recorded_input->size() < recorded_bytes_max) recorded_input->append(out, count);
      return count;
    }
    return 0;
  }

  template <class Buffers>
  std::size_t write_some(const Buffers& buffers) {
    constexpr std::size_t buffered_bytes_max = std::size_t{64} * 1024;
    if (is_discarding_writes) return boost::asio::buffer_size(buffers);
    for (const auto part : boost::beast::buffers_range_ref(buffers))
      write_buffer_.write(static_cast<const char*>(part.data()), part.size());
    if (!is_buffering_writes || write_buffer_.size() >= buffered_bytes_max) flush();
    return boost::asio::buffer_size(buffers);
  }

  void flush() {
    if (write_buffer_.size() > 0) transport_.write(write_buffer_.view());
    write_buffer_.clear();
  }

  template <class Buffers>
  std::size_t read_some(const Buffers& buffers, boost::beast::error_code& error) {
    error.clear();
    return read_some(buffers);
  }

  template <class Buffers>
  std::size_t write_some(const Buffers& buffers, boost::beast::error_code& error) {
    error.clear();
    return write_some(buffers);
  }

  bool is_buffering_writes = false;
  bool is_discarding_writes = false;
  /// While it has a value, it receives a copy of the first bytes that are read.
  std::optional<std::string> recorded_input;

 private:
  static constexpr std::size_t recorded_bytes_max = std::size_t{16} * 1024;

  stream& transport_;
  buffer write_buffer_;
};

inline std::string format_host_header(const model::url& peer) {
  if (!peer.socket_path.empty()) return "localhost";
  const auto host_and_port = peer.address.str();
  return peer.address.port == (peer.uses_tls ? 443 : 80) ? host_and_port.substr(0, host_and_port.rfind(':'))
                                                         : host_and_port;
}

/// Returns true for the response of nodeos's HTTP server to an unknown `Host` header.
inline bool is_host_rejection(unsigned status, std::string_view body) {
  return status == 400 && body.contains("Disallowed HTTP HOST");
}

/// Returns the path of `peer`, followed by `route` and the query of `peer`.
inline std::string format_request_target(const model::url& peer, std::string_view route) {
  auto target = peer.path;
  if (!route.empty() && target.ends_with('/')) target.pop_back();
  target += route;
  return (target.empty() ? "/" : target) + (peer.query.empty() ? "" : '?' + peer.query);
}

template <class Request>
void set_client_headers(Request& request, const model::url& peer) {
  request.set(boost::beast::http::field::user_agent, "windlass");
  if (!peer.user.empty() || !peer.password.empty())
    request.set(boost::beast::http::field::authorization, "Basic " + to_base64(peer.user + ':' + peer.password));
}

}  // namespace windlass::net
