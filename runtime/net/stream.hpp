// One transport for Redis, SHiP and HTTP: TCP, TLS or a Unix socket.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "runtime/base/cancellation_event.hpp"
#include "runtime/base/error.hpp"
#include "runtime/model/url.hpp"
#include "runtime/net/tls_context.hpp"

namespace windlass::net {

struct stream_options {
  milliseconds timeout{10'000};  ///< For resolving the host name, for connecting, and for each wait on the peer.
  cancellation_ptr cancellation = std::make_shared<cancellation_event>();
  error_kind failure_kind = error_kind::peer_unreachable;
  std::size_t read_buffer_bytes = std::size_t{64} * 1024;
};

/// Operations block until they complete, time out or are cancelled. Every failure throws, and leaves the stream
/// unusable.
class stream {
 public:
  /// Certificates are verified against the system's authorities, or those in `SSL_CERT_FILE`.
  stream(const model::url& peer, stream_options options);
  stream(stream&& other) noexcept;
  stream& operator=(stream&& other) noexcept;
  ~stream();

  /// Performs the server's side of the TLS handshake.
  void accept_tls(const tls_context& context);

  /// Reads at least one byte.
  std::size_t read_some(char* out, std::size_t count);
  /// Returns the received bytes that are not yet consumed, and waits if there are none.
  std::string_view peek();
  void consume(std::size_t count);
  void write(std::string_view bytes) { write({}, bytes); }
  /// Writes both parts with one system call, without concatenating them.
  void write(std::string_view header, std::string_view body);
  /// Ends the output, and discards the input until the peer closes the connection. Closing a socket that has unread
  /// input resets the connection, which discards output that the peer has not read yet.
  void close_gracefully();

  void set_timeout(milliseconds timeout);
  /// Operations fail after `deadline`, even if the peer keeps sending. It does not end the waits of an idle handler.
  void set_deadline(steady::time_point deadline);
  /// Whether an operation has failed because of the timeout or the deadline.
  bool has_timed_out() const;
  void set_cancellation(cancellation_ptr cancellation);
  /// Declares that the peer will send at least `bytes`, so that the next wait does not wake up for each packet.
  void set_expected_bytes(std::size_t bytes);
  /// Replaces the read timeout. `handler` is called whenever a read would block, and again after the interval that it
  /// returns or after `cancellation_event::wake`. It may write or throw.
  void set_idle_handler(std::function<milliseconds()> handler);

  /// Returns the `HOST:PORT` of an accepted connection's client.
  const std::string& get_peer_address() const;
  int get_descriptor() const;
  /// Transfers ownership of the socket to the caller, which must close it.
  int release();

  [[noreturn]] void throw_error(std::string_view cause) const;

 private:
  friend class listener;
  struct state;
  explicit stream(std::unique_ptr<state> connected_state);

  std::unique_ptr<state> state_;
};

class listener {
 public:
  /// Port 0 selects any free port. Throws a `refused` error on failure.
  explicit listener(const model::host_port& address);
  listener(const listener&) = delete;
  listener& operator=(const listener&) = delete;
  ~listener();

  std::uint16_t get_port() const;
  /// Waits for a connection, until `cancellation` is cancelled.
  stream accept(cancellation_event& cancellation, stream_options options);

 private:
  struct state;
  std::unique_ptr<state> state_;
};

}  // namespace windlass::net
