#include "runtime/net/websocket.hpp"

#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "runtime/net/beast_stream.hpp"

namespace windlass::net {

namespace beast = boost::beast;

namespace {

/// Reports only the origin of `location`, because its path and query can contain an API key.
std::string describe_redirect(std::string_view location) {
  std::string origin;
  ignore_errors([&] { origin = model::parse_url(location, location.starts_with("ws") ? "ws" : "http").get_origin(); });
  return fmt::format("Redirects are not followed: set ship.url to the final address{}",
                     origin.empty() ? "" : ", which is at " + origin);
}

std::string describe_cause(const beast::http::response<beast::http::string_body>& response) {
  const auto status = response.result_int();
  if (status == 401) return "Check the user and password in ship.url";
  if (status == 403) return "Access is denied: check the credentials in ship.url, and the proxy's access rules";
  if (status == 429) return "The server limits the request rate";
  if (status / 100 == 3) return describe_redirect(std::string{response[beast::http::field::location]});
  constexpr std::string_view port_advice = "Set ship.url to the node's state-history-endpoint";
  if (is_host_rejection(status, response.body()))
    return fmt::format("This is nodeos's chain API port, which also rejected the Host header (http-validate-host). {}",
                       port_advice);
  if (response[beast::http::field::server].starts_with("nodeos") || response.body().contains("Unknown Endpoint"))
    return fmt::format("This is nodeos's chain API port. {}", port_advice);
  if (status >= 502 && status <= 504) return "The proxy at this address cannot reach the node";
  return "Is this the state-history port, and does any proxy forward the Upgrade header?";
}

/// Returns nullopt unless `recorded_input` begins with an HTTP response that rejects the upgrade. Its body may be
/// incomplete.
std::optional<std::string> describe_rejection(std::string_view recorded_input) {
  beast::http::response_parser<beast::http::string_body> parser;
  parser.header_limit(static_cast<std::uint32_t>(recorded_input.size() + 1));
  parser.eager(true);
  beast::error_code error;
  parser.put(boost::asio::buffer(recorded_input.data(), recorded_input.size()), error);
  const auto& response = parser.get();
  if (!parser.is_header_done() || response.result() == beast::http::status::switching_protocols) return std::nullopt;
  return fmt::format("the server responded with HTTP {} instead of a WebSocket upgrade. {}", response.result_int(),
                     describe_cause(response));
}

}  // namespace

/// Beast finds this by argument-dependent lookup, and calls it after a close frame. `stream` closes the socket.
void teardown(beast::role_type /*role*/, beast_stream& /*socket*/, beast::error_code& error) {
  error.clear();
}

struct websocket::state {
  explicit state(stream& next_layer) : transport{next_layer}, socket{next_layer} {
    socket.read_message_max(0);
    socket.auto_fragment(false);
    socket.binary(true);
  }

  void throw_if_failed() const {
    if (error) transport.throw_error(error.message());
  }

  stream& transport;
  beast::websocket::stream<beast_stream, false> socket;
  beast::error_code error;
  bool has_message_ended = false;
};

websocket::websocket(stream& transport, const model::url& peer) : state_{std::make_unique<state>(transport)} {
  state_->socket.set_option(beast::websocket::stream_base::decorator{
      [peer](beast::websocket::request_type& request) { set_client_headers(request, peer); }});
  // Beast returns the response only if the upgrade succeeds.
  auto& recorded_input = state_->socket.next_layer().recorded_input;
  recorded_input.emplace();
  const auto result = try_invoke([&] {
    state_->socket.handshake(format_host_header(peer), format_request_target(peer, ""), state_->error);
    state_->throw_if_failed();
  });
  const auto response = std::exchange(recorded_input, std::nullopt).value_or("");
  if (result) return;
  if (const auto rejection = describe_rejection(response); rejection && result.error().kind != error_kind::interrupted)
    transport.throw_error(*rejection);
  throw operation_error{result.error()};
}

websocket::websocket(stream& transport) : state_{std::make_unique<state>(transport)} {
  state_->socket.accept(state_->error);
  state_->throw_if_failed();
}

websocket::websocket(stream& transport, const http_request& upgrade_request)
    : state_{std::make_unique<state>(transport)} {
  beast::websocket::request_type request;
  request.method_string(upgrade_request.method);
  for (const auto& [name, value] : upgrade_request.headers) request.set(name, value);
  state_->socket.set_option(beast::websocket::stream_base::decorator{
      [](beast::websocket::response_type& response) { response.set(beast::http::field::server, "windlass"); }});
  state_->socket.accept(request, state_->error);
  state_->throw_if_failed();
}

websocket::~websocket() = default;

std::size_t websocket::read(char* out, std::size_t count) {
  std::size_t received_bytes = 0;
  while (received_bytes == 0 && !state_->has_message_ended) {
    beast::error_code error;  // Not `state_->error`, because the idle handler may write during the read.
    received_bytes = state_->socket.read_some(boost::asio::buffer(out, count), error);
    if (error) state_->transport.throw_error(error.message());
    state_->has_message_ended = state_->socket.is_message_done();
  }
  if (received_bytes == 0) state_->has_message_ended = false;
  return received_bytes;
}

void websocket::write_fragment(std::string_view bytes, bool is_last) {
  state_->socket.write_some(is_last, boost::asio::buffer(bytes.data(), bytes.size()), state_->error);
  state_->throw_if_failed();
}

void websocket::buffer_writes() {
  state_->socket.next_layer().is_buffering_writes = true;
}

void websocket::flush() {
  state_->socket.next_layer().is_buffering_writes = false;
  state_->socket.next_layer().flush();
}

void websocket::write_text(std::string_view message) {
  state_->socket.text(true);
  write(message);
  state_->socket.binary(true);
}

/// Beast only reads here. It would split each message into writes of 64 KiB, and after invalid input it would send the
/// close frame before the caller can explain the cause.
text_websocket::text_websocket(stream& transport, const http_request& upgrade_request, std::size_t max_message_bytes)
    : reader_{transport, upgrade_request}, transport_{transport}, max_message_bytes_{max_message_bytes} {
  auto& socket = reader_.state_->socket;
  socket.next_layer().is_discarding_writes = true;
  socket.read_message_max(max_message_bytes);
  socket.control_callback([this](beast::websocket::frame_type type, beast::string_view payload) {
    unanswered_ping_time_.reset();
    if (type == beast::websocket::frame_type::ping) write_frame(opcode::pong, {payload.data(), payload.size()});
  });
}

auto text_websocket::read_message() -> std::expected<std::string, read_failure> {
  using beast_error = beast::websocket::error;
  const auto make_failure = [](close_code code, std::string cause) {
    return std::unexpected{read_failure{code, std::move(cause)}};
  };
  auto& socket = reader_.state_->socket;
  std::string message;
  std::array<char, 1024> chunk{};
  do {
    beast::error_code error;
    const auto byte_count = socket.read_some(boost::asio::buffer(chunk.data(), chunk.size()), error);
    if (error == beast_error::closed) return make_failure(close_code::normal, "the client closed the connection");
    if (error == beast_error::message_too_big)
      return make_failure(close_code::message_too_big,
                          fmt::format("the message is larger than {} bytes", max_message_bytes_));
    if (error == beast_error::bad_frame_payload)
      return make_failure(close_code::invalid_payload, "the message is not valid UTF-8");
    if (error) return make_failure(close_code::protocol_error, error.message());
    if (socket.got_binary()) return make_failure(close_code::unsupported_data, "the message is binary instead of text");
    unanswered_ping_time_.reset();
    message.append(chunk.data(), byte_count);
  } while (!socket.is_message_done());
  return message;
}

void text_websocket::write_message(std::string_view prefix, std::string_view remainder) {
  write_frame(opcode::text, prefix, remainder);
}

void text_websocket::write_ping() {
  write_frame(opcode::ping, {});
  if (!unanswered_ping_time_) unanswered_ping_time_ = steady::now();
}

void text_websocket::write_close(close_code code) {
  const auto number = std::to_underlying(code);
  write_frame(opcode::close, std::string{static_cast<char>(number >> 8U), static_cast<char>(number)});
}

void text_websocket::write_frame(opcode type, std::string_view prefix, std::string_view remainder) {
  if (std::exchange(has_incomplete_frame_, true)) transport_.throw_error("an earlier write did not complete");
  constexpr unsigned final_fragment_flag = 0x80;
  constexpr std::size_t length_16_marker = 126;
  constexpr std::size_t length_64_marker = 127;
  const auto length = prefix.size() + remainder.size();
  const unsigned extended_length_bytes = length < length_16_marker ? 0 : length <= UINT16_MAX ? 2 : 8;
  const auto marker = extended_length_bytes == 2 ? length_16_marker : length_64_marker;
  std::string header{static_cast<char>(final_fragment_flag | std::to_underlying(type)),
                     static_cast<char>(extended_length_bytes == 0 ? length : marker)};
  for (auto index = extended_length_bytes; index > 0; --index) header += static_cast<char>(length >> (8 * (index - 1)));
  transport_.write(header.append(prefix), remainder);
  has_incomplete_frame_ = false;
}

}  // namespace windlass::net
