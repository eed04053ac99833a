#include "runtime/source/chain_api.hpp"

#include <simdjson.h>

#include <algorithm>
#include <sstream>

#include "runtime/base/text.hpp"

namespace windlass::sources {
namespace {

operation_error make_reply_error(const model::url& base_url, std::string_view route, const net::http_response& reply) {
  // Leap 4 and later report the cause. Older nodes send an empty 400.
  if (reply.status == 400 && (reply.body.empty() || reply.body.contains("Disallowed HTTP HOST")))
    return {
        error_kind::chain_api,
        "{} responded to {} with HTTP 400, as nodeos does for a Host header that it does not accept. Add the host and "
        "port of chain.url to the node's http-alias, or set its http-validate-host to false",
        base_url.get_origin(), route};
  if (reply.status == 429 || reply.status == 503)
    return {error_kind::chain_api, "{} responded to {} with HTTP {}: {:.120}",
            base_url.get_origin(), route,
            reply.status,          reply.body};
  return {
      error_kind::chain_api, "{} responded to {} with HTTP {} and a body that is not a valid chain API reply: {:.120}",
      base_url.get_origin(), route,
      reply.status,          reply.body};
}

/// Calls `parse` on the reply's JSON. A missing or invalid field is reported as a `chain_api` error.
template <class Parse>
auto parse_reply(const model::url& base_url, std::string_view route, const net::http_response& reply, Parse parse) {
  try {
    simdjson::dom::parser parser;
    if (reply.status == 200) return parse(parser.parse(reply.body).value());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): reported below, like any other status.
  }
  chain_api_error error{make_reply_error(base_url, route, reply)};
  // nodeos reports its own request limits as a 503 named Busy. Any other 503 may come from a proxy without a node.
  error.is_rate_limit = reply.status == 429 || (reply.status == 503 && reply.body.contains(R"("Busy")"));
  error.retry_after = parse_retry_after(reply.retry_after, get_unix_time_ms());
  throw chain_api_error{error};
}

}  // namespace

std::optional<milliseconds> parse_retry_after(const std::string& header, std::int64_t now_unix_ms) {
  if (const auto seconds = parse_number<std::uint32_t>(trim_whitespace(header))) return std::chrono::seconds{*seconds};
  std::istringstream text{header};
  std::chrono::sys_seconds date;
  if (!(text >> std::chrono::parse("%a, %d %b %Y %T GMT", date))) return std::nullopt;
  return std::max<milliseconds>(date.time_since_epoch() - milliseconds{now_unix_ms}, milliseconds{0});
}

chain_api::info chain_api::get_info() const {
  const std::string route = "/v1/chain/get_info";
  const auto reply = net::send_http_request(base_url_, {"POST", route, "{}"}, options_);
  return parse_reply(base_url_, route, reply, [](simdjson::dom::element json) {
    info result{.chain_id = parse_digest(json["chain_id"].get_string().value()).value(),
                .head = static_cast<std::uint32_t>(json["head_block_num"].get_uint64().value())};
    if (std::string_view id; json["head_block_id"].get(id) == simdjson::SUCCESS) result.head_id = parse_digest(id);
    return result;
  });
}

std::optional<std::string> chain_api::get_raw_abi(name account) const {
  const std::string route = "/v1/chain/get_raw_abi";
  const auto reply = net::send_http_request(
      base_url_, {"POST", route, fmt::format(R"({{"account_name":"{}"}})", to_string(account))}, options_);
  // Leap 4 and later report an unknown account as a bad request. Older nodes report an unknown key.
  const auto body_contains = [&](std::string_view text) { return reply.body.contains(text); };
  if (reply.status != 200 &&
      (body_contains("Account lookup") || body_contains("account_query_exception") || body_contains("unknown key")))
    return std::nullopt;
  return parse_reply(base_url_, route, reply, [](simdjson::dom::element json) {
    std::string_view base64;
    if (json["abi"].get(base64) != simdjson::SUCCESS) json["account_name"].value();  // Old nodes omit an empty ABI.
    return parse_base64(base64).value();
  });
}

}  // namespace windlass::sources
