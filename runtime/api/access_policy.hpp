// Decides which tokens and browser origins may use the API.
#pragma once

#include "runtime/base/digest.hpp"
#include "runtime/model/api_options.hpp"
#include "runtime/net/http.hpp"

namespace windlass::api {

class access_policy {
 public:
  explicit access_policy(const model::api_options& options);

  /// The time does not depend on how much of a token matches. Accepts anything if no tokens are set.
  bool accepts_token(std::string_view token) const;
  /// Checks the token in `Authorization: Bearer`.
  bool accepts_credentials(const net::http_request& request) const;
  /// Accepts a request without an `Origin` header, which a browser always sends with a WebSocket handshake.
  bool accepts_origin(const net::http_request& request) const;

 private:
  std::vector<digest> token_hashes_;  ///< Hashes have one length, so a comparison does not reveal a token's length.
  std::vector<std::string> allowed_origins_;
};

}  // namespace windlass::api
