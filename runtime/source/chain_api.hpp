// A client for the two calls that the indexer makes to a node's HTTP API.
#pragma once

#include "runtime/base/digest.hpp"
#include "runtime/base/name.hpp"
#include "runtime/net/http.hpp"

namespace windlass::sources {

/// The error for an unexpected HTTP reply.
struct chain_api_error : operation_error {
  explicit chain_api_error(operation_error cause) : operation_error{std::move(cause)} {}

  bool is_rate_limit = false;  ///< The API is available, but is rate-limiting requests.
  std::optional<milliseconds> retry_after;
};

/// Returns the delay in a `Retry-After` header, which is either a number of seconds or a date.
std::optional<milliseconds> parse_retry_after(const std::string& header, std::int64_t now_unix_ms);

/// Each call is one request. Failures are `chain_api` errors.
class chain_api {
 public:
  struct info {
    digest chain_id{};
    std::uint32_t head = 0;
    std::optional<digest> head_id;
  };

  chain_api(model::url base_url, milliseconds timeout, cancellation_ptr cancellation)
      : base_url_{std::move(base_url)},
        options_{.timeout = timeout, .cancellation = std::move(cancellation), .failure_kind = error_kind::chain_api} {}

  info get_info() const;
  /// Returns the account's current ABI, an empty string if it has none, or `std::nullopt` if the account does not
  /// exist.
  std::optional<std::string> get_raw_abi(name account) const;
  std::string get_origin() const { return base_url_.get_origin(); }
  milliseconds get_timeout() const { return options_.timeout; }
  void set_timeout(milliseconds timeout) { options_.timeout = timeout; }

 private:
  model::url base_url_;
  net::stream_options options_;
};

}  // namespace windlass::sources
