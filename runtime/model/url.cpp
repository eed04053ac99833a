#include "runtime/model/url.hpp"

#include <arpa/inet.h>
#include <uriparser/Uri.h>

#include <array>
#include <memory>

#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace windlass::model {
namespace {

std::string copy_text(const UriTextRangeA& range) {
  return range.first == nullptr ? std::string{} : std::string{range.first, range.afterLast};
}

std::string decode_percent_escapes(std::string text) {
  text.resize(static_cast<std::size_t>(uriUnescapeInPlaceExA(text.data(), URI_FALSE, URI_BR_DONT_TOUCH) - text.data()));
  return text;
}

/// Sets every member except `uses_tls` and `socket_path`. The port is 0 if `text` has none.
url parse_parts(std::string_view text) {
  UriUriA uri;
  if (uriParseSingleUriExA(&uri, text.data(), text.data() + text.size(), nullptr) != URI_SUCCESS)
    throw operation_error{error_kind::invalid_config,
                          "is not a valid address (special characters need percent-encoding)"};
  const std::unique_ptr<UriUriA, void (*)(UriUriA*)> uri_guard{&uri, uriFreeUriMembersA};

  url parts{.scheme = to_lowercase(copy_text(uri.scheme)),
            .address = {copy_text(uri.hostText)},
            .query = copy_text(uri.query)};
  for (const auto* segment = uri.pathHead; segment != nullptr; segment = segment->next)
    parts.path += '/' + copy_text(segment->text);
  const auto credentials = copy_text(uri.userInfo);
  const auto colon = credentials.find(':');
  parts.user = decode_percent_escapes(credentials.substr(0, colon));
  if (colon != std::string::npos) parts.password = decode_percent_escapes(credentials.substr(colon + 1));
  if (const auto port = copy_text(uri.portText); !port.empty()) {
    parts.address.port = parse_number<std::uint16_t>(port).value_or(0);
    if (parts.address.port == 0) throw operation_error{error_kind::invalid_config, "must have a port from 1 to 65535"};
  }
  return parts;
}

}  // namespace

std::string host_port::str() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

bool host_port::is_loopback() const {
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return to_lowercase(host) == "localhost";
}

host_port parse_host_port(std::string_view text) {
  const auto parts = parse_parts("tcp://" + std::string{trim_whitespace(text)});
  if (parts.address.host.empty() || parts.address.port == 0 || !parts.path.empty())
    throw operation_error{error_kind::invalid_config, "must be HOST:PORT, such as 127.0.0.1:4242"};
  return parts.address;
}

std::string url::get_origin() const {
  return scheme + "://" + (socket_path.empty() ? address.str() : socket_path);
}

std::string url::to_redacted_string() const {
  const auto credentials = !password.empty() ? user + ":***@" : !user.empty() ? "***@" : "";
  return get_origin().insert(scheme.size() + 3, credentials) + path + (query.empty() ? "" : "?***");
}

url parse_url(std::string_view text, std::string_view base_scheme) {
  auto parsed = parse_parts(trim_whitespace(text));
  const std::string plain_scheme{base_scheme};
  if (parsed.scheme == "unix" || parsed.scheme == plain_scheme + "+unix") {
    if (!parsed.address.host.empty() || parsed.path.empty())
      throw operation_error{error_kind::invalid_config,
                            "must specify a socket's absolute path, as in unix:///run/name.sock"};
    parsed.socket_path = decode_percent_escapes(std::exchange(parsed.path, {}));
    return parsed;
  }
  parsed.uses_tls = parsed.scheme == plain_scheme + 's';
  if (parsed.scheme != plain_scheme && !parsed.uses_tls)
    throw operation_error{error_kind::invalid_config, "must begin with {0}://, {0}s:// or unix://", base_scheme};
  if (parsed.address.host.empty()) throw operation_error{error_kind::invalid_config, "has no host"};
  if (parsed.address.port == 0) parsed.address.port = base_scheme == "redis" ? 6379 : parsed.uses_tls ? 443 : 80;
  return parsed;
}

}  // namespace windlass::model
