// Runs `windlass serve`, and connects to it with a WebSocket client that can also send invalid frames.
#pragma once

#include "runtime/net/http.hpp"
#include "tests/support/indexer_fixture.hpp"

namespace windlass::test {

/// A message of the server. A close frame has the type `close`, and its status as `code`.
struct api_message {
  std::string type, cursor, code, error_text;
  std::uint32_t head_block = 0;
  std::uint32_t irreversible_block = 0;
  std::vector<std::string> events;  ///< As they appear in the message.
  std::size_t byte_count = 0;
};

/// It implements the frames itself, so that it shares no WebSocket code with the server.
class api_client {
 public:
  /// The first byte of a frame: the final-fragment flag and the opcode.
  enum frame_type : std::uint8_t {
    first_text_fragment = 0x01,
    last_fragment = 0x80,
    text_frame = 0x81,
    binary_frame = 0x82,
    reserved_frame = 0x83,
    close_frame = 0x88,
    ping_frame = 0x89,
    pong_frame = 0x8a,
  };

  /// Throws unless the server accepts the upgrade. Each line of `extra_headers` ends with CRLF.
  explicit api_client(const model::url& server, std::string_view extra_headers = "");

  void send_frame(frame_type type, std::string_view payload);
  /// `fields` follow the type, as in `"from":"oldest"`.
  void subscribe(std::string_view fields = "");
  void acknowledge(std::string_view cursor);
  /// Answers the pings that precede the message. Throws if the connection ends or `test_timeout` passes.
  api_message read_message();
  /// Acknowledges each batch, until `is_done` returns true for one or another message arrives. Returns that message.
  api_message read_batches_until(const std::function<bool(const api_message&)>& is_done);
  /// Reads until the consumer has every event of `expected`. Returns the description of a mismatch, if any.
  std::string read_events(const std::vector<std::string>& expected);
  /// Skips batches without acknowledging them. Returns `CODE: MESSAGE`, and throws unless a close frame follows.
  std::string read_error();
  /// Returns when the server has responded with its own close frame.
  void close();

  consumer_model consumer;  ///< Has applied the events of `read_batches_until`.
  std::string last_cursor;  ///< Of the last batch that was read.
  std::string last_pong;
  bool answers_pings = true;

 private:
  std::string read_bytes(std::size_t count);

  net::stream transport_;
};

class api_server {
 public:
  /// Waits until the server listens. `shell_prefix` can set limits, as in `ulimit -n 64 &&`.
  explicit api_server(indexer_fixture& fixture, setting_map extra_settings = {}, const std::string& shell_prefix = "");

  api_client subscribe(std::string_view fields = "") const;
  /// Returns the complete response to a GET request.
  std::string send_get_request(std::string_view path, std::string_view extra_headers = "") const;
  /// Waits until the series `windlass_api_<series>` has `value`.
  bool wait_for_metric(std::string_view series, std::size_t value) const;

  process serve;
  model::url url;
};

}  // namespace windlass::test
