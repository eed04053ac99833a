#include "runtime/net/http.hpp"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "runtime/base/limits.hpp"
#include "runtime/base/text.hpp"
#include "runtime/net/beast_stream.hpp"

namespace windlass::net {
namespace {

namespace http = boost::beast::http;
constexpr unsigned http_1_1 = 11;

/// Reads the header and the body separately, because in a single call Boost 1.74 ignores the limit on a declared
/// length.
template <class Parser>
boost::beast::error_code read_message(beast_stream& socket, Parser& parser, std::size_t body_bytes_max) {
  boost::beast::flat_buffer storage;
  boost::beast::error_code error;
  parser.body_limit(body_bytes_max);
  http::read_header(socket, storage, parser, error);
  if (error || parser.is_done()) return error;
  const auto result = try_invoke([&] { http::read(socket, storage, parser, error); });
  // A body without a declared length ends with the connection. If it is truncated, JSON parsing fails.
  if (!result && (!parser.need_eof() || has_error(result, error_kind::interrupted)))
    throw operation_error{result.error()};
  return !result ? boost::beast::error_code{} : error;
}

}  // namespace

http_response send_http_request(const model::url& base_url, const http_request& request,
                                const stream_options& options) {
  stream transport{base_url, options};
  beast_stream socket{transport};
  http::request<http::string_body> message{http::string_to_verb(request.method),
                                           format_request_target(base_url, request.path), http_1_1, request.body};
  message.set(http::field::host, format_host_header(base_url));
  message.set(http::field::content_type, "application/json");
  set_client_headers(message, base_url);
  message.prepare_payload();
  http::write(socket, message);

  http::response_parser<http::string_body> parser;
  if (const auto error = read_message(socket, parser, limits::http_reply_bytes)) transport.throw_error(error.message());
  auto& reply = parser.get();
  if (is_host_rejection(reply.result_int(), reply.body()))
    transport.throw_error(
        fmt::format("nodeos rejected the Host header with HTTP 400. Start it with http-alias = {}, or with "
                    "http-validate-host = false",
                    base_url.address.str()));
  return {.status = reply.result_int(),
          .content_type = std::string{reply[http::field::content_type]},
          .body = std::move(reply.body()),
          .retry_after = std::string{reply[http::field::retry_after]}};
}

std::string_view http_request::get_header(std::string_view lowercase_name) const {
  const auto header = headers.find(lowercase_name);
  return header == headers.end() ? std::string_view{} : header->second;
}

std::expected<http_request, http_response> read_http_request(stream& client) {
  beast_stream socket{client};
  http::request_parser<http::string_body> parser;
  parser.header_limit(limits::http_request_bytes);
  if (const auto error = read_message(socket, parser, limits::http_request_bytes)) {
    http_response response{.status = 400, .content_type = "text/plain", .body = error.message() + '\n'};
    if (error == http::error::header_limit) response.status = 431;
    if (error == http::error::body_limit) response.status = 413;
    return std::unexpected{response};
  }

  const auto& message = parser.get();
  http_request request{.method = std::string{message.method_string()},
                       .path = std::string{message.target().substr(0, message.target().find('?'))},
                       .body = message.body()};
  if (request.path.size() > 1 && request.path.ends_with('/')) request.path.pop_back();
  for (const auto& field : message) {
    const auto [header, is_new] = request.headers.try_emplace(to_lowercase(std::string{field.name_string()}));
    header->second += (is_new ? "" : ", ") + std::string{field.value()};
  }
  return request;
}

void write_http_response(stream& client, http_response response, std::string_view request_method) {
  beast_stream socket{client};
  http::response<http::string_body> message{static_cast<http::status>(response.status), http_1_1,
                                            std::move(response.body)};
  message.set(http::field::content_type, response.content_type);
  if (!response.retry_after.empty()) message.set(http::field::retry_after, response.retry_after);
  message.set(http::field::cache_control, "no-store");
  message.set("X-Content-Type-Options", "nosniff");
  for (const auto& [name, value] : response.headers) message.set(name, value);
  message.keep_alive(false);
  message.prepare_payload();
  if (request_method == "HEAD") message.body().clear();
  http::write(socket, message);
}

void serve_http(stream& client, const std::function<http_response(const http_request&)>& handler) {
  const auto request = read_http_request(client);
  if (!request) return write_http_response(client, request.error(), "");
  write_http_response(client, handler(*request), request->method);
}

}  // namespace windlass::net
