// Minimal HTTP for the chain API and the status endpoints, with one request per connection.
#pragma once

#include <map>

#include "runtime/net/stream.hpp"

namespace windlass::net {

/// The names are in lowercase, and the values of a repeated header are joined by commas.
using http_headers = std::map<std::string, std::string, std::less<>>;

struct http_request {
  std::string method;
  std::string path;  ///< Without a query or a trailing slash.
  std::string body;
  http_headers headers;  ///< Only of a received request.

  /// Returns an empty string if the header is absent.
  std::string_view get_header(std::string_view lowercase_name) const;
};

struct http_response {
  unsigned status = 200;
  std::string content_type = "application/json";
  std::string body;
  std::string retry_after;  ///< The `Retry-After` header; empty if absent.
  http_headers headers;     ///< Additional headers of a response to send.
};

/// Sends `request`, whose path is relative to `base_url`.
http_response send_http_request(const model::url& base_url, const http_request& request, const stream_options& options);

/// Returns a 4xx response for a request that exceeds `limits::http_request_bytes` or is not HTTP.
std::expected<http_request, http_response> read_http_request(stream& client);
void write_http_response(stream& client, http_response response, std::string_view request_method);

/// Reads one request, and writes its response.
void serve_http(stream& client, const std::function<http_response(const http_request&)>& handler);

}  // namespace windlass::net
