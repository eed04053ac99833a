#include "tests/support/api_fixture.hpp"

#include <simdjson.h>

#include "runtime/base/text.hpp"

namespace windlass::test {
namespace {

api_message parse_api_message(std::string_view json) {
  const simdjson::padded_string padded_json{json};
  simdjson::dom::parser validator;
  const simdjson::dom::object fields = validator.parse(padded_json);
  const auto get_text = [&](std::string_view name) {
    std::string_view text;
    return fields[name].get(text) == simdjson::SUCCESS ? std::string{text} : "";
  };
  api_message message{.type = get_text("type"),
                      .cursor = get_text("cursor"),
                      .code = get_text("code"),
                      .error_text = get_text("message"),
                      .byte_count = json.size()};
  if (message.type != "events") return message;
  message.head_block = static_cast<std::uint32_t>(fields["headBlock"].get_uint64().value());
  message.irreversible_block = static_cast<std::uint32_t>(fields["irreversibleBlock"].get_uint64().value());
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document = parser.iterate(padded_json);
  for (simdjson::ondemand::object event : document["events"]) {
    const std::string_view text = event.raw_json();
    message.events.emplace_back(text.substr(0, text.rfind('}') + 1));  // simdjson 3.0 includes the next token.
  }
  return message;
}

std::string write_serve_config(indexer_fixture& fixture, setting_map extra_settings) {
  extra_settings.insert({{"api.listen", "127.0.0.1:0"}, {"logger.level", "debug"}});
  return fixture.write_config(extra_settings);
}

}  // namespace

api_client::api_client(const model::url& server, std::string_view extra_headers)
    : transport_{server, {.timeout = test_timeout}} {
  transport_.write(
      fmt::format("GET /v1/events HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                  "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n{}\r\n",
                  extra_headers));
  std::string response;
  while (!response.ends_with("\r\n\r\n")) response += read_bytes(1);
  if (!response.starts_with("HTTP/1.1 101")) throw operation_error{error_kind::refused, "{}", response};
}

void api_client::send_frame(frame_type type, std::string_view payload) {
  const unsigned length_bytes = payload.size() < 126 ? 0 : payload.size() <= UINT16_MAX ? 2 : 8;
  const auto length_field = length_bytes == 0 ? payload.size() : length_bytes == 2 ? 126 : 127;
  std::string header{static_cast<char>(type), static_cast<char>(0x80U | length_field)};
  for (auto index = length_bytes; index > 0; --index) header += static_cast<char>(payload.size() >> (8 * (index - 1)));
  header.append(4, '\0');  // A mask that leaves the payload unchanged.
  transport_.write(header, payload);
}

void api_client::subscribe(std::string_view fields) {
  send_frame(text_frame, fmt::format(R"({{"type":"subscribe"{}{}}})", fields.empty() ? "" : ",", fields));
}

void api_client::acknowledge(std::string_view cursor) {
  send_frame(text_frame, fmt::format(R"({{"type":"ack","cursor":"{}"}})", cursor));
}

api_message api_client::read_message() {
  const auto read_number = [this](std::size_t byte_count) {
    std::size_t number = 0;
    for (const char byte : read_bytes(byte_count)) number = (number << 8U) | static_cast<unsigned char>(byte);
    return number;
  };
  for (const auto deadline = steady::now() + test_timeout; steady::now() < deadline;) {
    const auto type = read_number(1);
    auto length = read_number(1);
    if (length >= 126) length = read_number(length == 126 ? 2 : 8);
    if (type == close_frame) return {.type = "close", .code = std::to_string(read_number(length))};
    const auto payload = read_bytes(length);
    if (type == ping_frame && answers_pings) send_frame(pong_frame, payload);
    if (type == pong_frame) last_pong = payload;
    if (type != text_frame) continue;
    auto message = parse_api_message(payload);
    if (message.type == "events") last_cursor = message.cursor;
    return message;
  }
  transport_.throw_error("no message arrived");
}

api_message api_client::read_batches_until(const std::function<bool(const api_message&)>& is_done) {
  for (const auto deadline = steady::now() + test_timeout; steady::now() < deadline;) {
    auto message = read_message();
    if (message.type != "events") return message;
    for (const auto& event : message.events) consumer.apply_event(summarize_event(event));
    acknowledge(message.cursor);
    if (is_done(message)) return message;
  }
  transport_.throw_error("the expected batch did not arrive");
}

std::string api_client::read_events(const std::vector<std::string>& expected) {
  const auto message = read_batches_until([&](const api_message&) {
    return !consumer.retained_events.empty() && consumer.retained_events.back().text == expected.back();
  });
  return message.code + message.error_text + consumer.describe_mismatch(expected);
}

std::string api_client::read_error() {
  auto message = read_message();
  for (const auto deadline = steady::now() + test_timeout; message.type == "events" && steady::now() < deadline;)
    message = read_message();
  if (message.type != "error") transport_.throw_error("expected an error instead of " + message.type);
  if (read_message().type != "close") transport_.throw_error("no close frame follows the error");
  return message.code + ": " + message.error_text;
}

void api_client::close() {
  send_frame(close_frame, "");
  answers_pings = false;
  for (const auto deadline = steady::now() + test_timeout; read_message().type != "close";)
    if (steady::now() > deadline) transport_.throw_error("no close frame arrived");
}

std::string api_client::read_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  for (std::size_t offset = 0; offset < count;) offset += transport_.read_some(&bytes[offset], count - offset);
  return bytes;
}

api_server::api_server(indexer_fixture& fixture, setting_map extra_settings, const std::string& shell_prefix)
    : serve{{"sh", "-c", shell_prefix + R"( exec "$0" serve --config "$1")", get_program_path("windlass"),
             write_serve_config(fixture, std::move(extra_settings))}} {
  if (!serve.wait_for_log_event("http_listening"))
    throw operation_error{error_kind::internal, "serve did not start: {}", serve.get_output()};
  const auto message = get_log_messages(serve.get_stdout(), "http_listening").front();
  url = model::parse_url(message.substr(message.rfind(' ') + 1), "http");
}

api_client api_server::subscribe(std::string_view fields) const {
  api_client client{url};
  client.subscribe(fields);
  return client;
}

std::string api_server::send_get_request(std::string_view path, std::string_view extra_headers) const {
  net::stream transport{url, {.timeout = test_timeout}};
  transport.write(fmt::format("GET {} HTTP/1.1\r\nHost: localhost\r\n{}\r\n", path, extra_headers));
  std::string response;
  ignore_errors([&] {
    for (;; transport.consume(transport.peek().size())) response += transport.peek();
  });
  return response;
}

bool api_server::wait_for_metric(std::string_view series, std::size_t value) const {
  const auto line = fmt::format("\nwindlass_api_{} {}\n", series, value);
  return wait_until([&] { return send_get_request("/metrics").contains(line); });
}

}  // namespace windlass::test
