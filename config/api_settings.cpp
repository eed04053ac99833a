#include "config/api_settings.hpp"

#include <algorithm>

#include "runtime/net/tls_context.hpp"

namespace windlass::config {
namespace {

bool is_visible_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char character) { return character > ' ' && character <= '~'; });
}

}  // namespace

model::host_port parse_listen_address(const value& input) {
  std::string text{trim_whitespace(input.get_text())};
  if (!text.ends_with(":0")) return model::parse_host_port(text);
  text.back() = '1';
  return {.host = model::parse_host_port(text).host, .port = 0};
}

std::string parse_api_token(const value& input) {
  std::string token{trim_whitespace(input.get_text())};
  if (token.empty()) value::reject("has an empty token");
  if (!is_visible_ascii(token)) value::reject("has a token with a space, a control character or non-ASCII text");
  if (token.starts_with('$')) value::reject("has a token that begins with $. Write a variable as ${NAME}");
  return token;
}

std::string parse_origin(const value& input) {
  auto origin = to_lowercase(trim_whitespace(input.get_text()));
  const auto scheme_end = origin.find("://");
  const auto host = scheme_end == std::string::npos ? "" : origin.substr(scheme_end + 3);
  if (scheme_end == 0 || host.empty() || !is_visible_ascii(origin) || host.find_first_of("/*?#@,") != std::string::npos)
    value::reject("must list origins such as https://app.example.com:8443, without a path or a wildcard");
  // Browsers omit the default port.
  if ((origin.starts_with("https:") && host.ends_with(":443")) ||
      (origin.starts_with("http:") && host.ends_with(":80")))
    origin.erase(origin.rfind(':'));
  return origin;
}

std::vector<startup_problem> find_api_problems(const model::api_options& api, bool should_load_tls_files) {
  if (api.tls_cert_path.empty() != api.tls_key_path.empty()) return {{"api.tls", "needs both cert and key"}};
  std::vector<startup_problem> problems;
  const bool is_public = !api.listen.is_loopback();
  if (is_public && api.tokens.empty())
    problems.push_back({"api.listen", "is not a loopback address, so api.tokens is required"});
  else if (api.is_behind_tls_proxy && api.tokens.empty())
    problems.push_back({"api.behindTlsProxy", "makes the API reachable from other hosts, so api.tokens is required"});
  if (is_public && !api.uses_tls() && !api.is_behind_tls_proxy)
    problems.push_back({"api.listen",
                        "is not a loopback address, so TLS is required. Set api.tls.cert and api.tls.key, or "
                        "api.behindTlsProxy: true if a proxy terminates TLS"});
  if (should_load_tls_files && api.uses_tls())
    if (const auto context = try_invoke([&] { return net::load_tls_context(api.tls_cert_path, api.tls_key_path); });
        !context)
      problems.push_back({"api.tls", "cannot be used: " + context.error().message});
  return problems;
}

}  // namespace windlass::config
