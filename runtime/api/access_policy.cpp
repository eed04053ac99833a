#include "runtime/api/access_policy.hpp"

#include <openssl/crypto.h>

#include <algorithm>

#include "runtime/base/text.hpp"

namespace windlass::api {

access_policy::access_policy(const model::api_options& options) : allowed_origins_{options.allowed_origins} {
  for (const auto& token : options.tokens) token_hashes_.push_back(compute_sha256(token));
}

bool access_policy::accepts_token(std::string_view token) const {
  const auto hash = compute_sha256(token);
  const auto match_count = std::ranges::count_if(token_hashes_, [&](const digest& expected) {
    return CRYPTO_memcmp(expected.data(), hash.data(), hash.size()) == 0;
  });
  return token_hashes_.empty() || match_count > 0;
}

bool access_policy::accepts_credentials(const net::http_request& request) const {
  constexpr std::string_view scheme = "bearer ";
  const auto credentials = request.get_header("authorization");
  const bool is_bearer = to_lowercase(credentials.substr(0, scheme.size())) == scheme;
  return accepts_token(is_bearer ? trim_whitespace(credentials.substr(scheme.size())) : "");
}

bool access_policy::accepts_origin(const net::http_request& request) const {
  return !request.headers.contains("origin") ||
         std::ranges::contains(allowed_origins_, to_lowercase(request.get_header("origin")));
}

}  // namespace windlass::api
