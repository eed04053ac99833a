// WebSocket connections. They share one source file, so that Beast's templates are instantiated once.
#pragma once

#include "runtime/net/http.hpp"
#include "runtime/net/stream.hpp"

namespace windlass::net {

/// Messages are read and written in fragments, so that they can have any size.
class websocket {
 public:
  /// Performs the client handshake. `transport` must outlive this object.
  websocket(stream& transport, const model::url& peer);
  /// Performs the server handshake.
  explicit websocket(stream& transport);
  websocket(const websocket&) = delete;
  websocket& operator=(const websocket&) = delete;
  ~websocket();

  /// Reads up to `count` bytes of the current message, and returns the number of bytes read. Returns 0 at the end of
  /// the message, and the next call starts the next message.
  std::size_t read(char* out, std::size_t count);

  // Writing is allowed from the transport's idle handler, in the middle of a read.
  void write(std::string_view message) { write_fragment(message, true); }
  void write_fragment(std::string_view bytes, bool is_last);
  void write_text(std::string_view message);
  /// Buffers writes until the next `flush`, so that small messages share packets.
  void buffer_writes();
  void flush();

 private:
  friend class text_websocket;
  struct state;
  websocket(stream& transport, const http_request& upgrade_request);

  std::unique_ptr<state> state_;
};

/// The status codes of RFC 6455 and its registry.
enum class close_code : std::uint16_t {
  normal = 1000,
  going_away = 1001,
  protocol_error = 1002,
  unsupported_data = 1003,
  invalid_payload = 1007,
  policy_violation = 1008,
  message_too_big = 1009,
  internal_error = 1011,
  try_again_later = 1013,
};

/// The server's side of a WebSocket whose client sends text messages of a limited size. Writing is allowed from the
/// transport's idle handler, and after a read has failed.
class text_websocket {
 public:
  struct read_failure {
    close_code code = close_code::normal;  ///< `normal` if the client has sent a close frame.
    std::string cause;
  };

  /// Responds to `upgrade_request`, and throws if it is not a valid handshake. `transport` must outlive this object.
  text_websocket(stream& transport, const http_request& upgrade_request, std::size_t max_message_bytes);
  text_websocket(const text_websocket&) = delete;
  text_websocket& operator=(const text_websocket&) = delete;

  /// After a failure the caller must call `write_close`, and must not read again.
  std::expected<std::string, read_failure> read_message();
  /// Writes one message that consists of both parts. Only `prefix` is copied.
  void write_message(std::string_view prefix, std::string_view remainder = {});
  void write_ping();
  void write_close(close_code code);
  /// The time of the first ping since the client last sent anything.
  std::optional<steady::time_point> get_unanswered_ping_time() const { return unanswered_ping_time_; }

 private:
  enum class opcode : std::uint8_t { text = 0x1, close = 0x8, ping = 0x9, pong = 0xa };
  void write_frame(opcode type, std::string_view prefix, std::string_view remainder = {});

  websocket reader_;
  stream& transport_;
  std::size_t max_message_bytes_;
  bool has_incomplete_frame_ = false;
  std::optional<steady::time_point> unanswered_ping_time_;
};

}  // namespace windlass::net
