#include "runtime/redis/leader_status.hpp"

#include "runtime/base/text.hpp"

namespace windlass::redis {
namespace {

constexpr std::string_view no_error_code = "none";

}  // namespace

void write_status(connection& redis, const key_set& keys, const model::leader_status& status) {
  redis.call({"HSET", keys.status, "state", status.state, "observed_head", std::to_string(status.observed_head),
              "error", status.error ? get_error_code(*status.error) : no_error_code, "paused_by",
              model::get_limit_name(status.backpressure)});
}

std::optional<model::leader_status> read_status(connection& redis, const key_set& keys) {
  auto fields = redis.call({"HGETALL", keys.status}).to_field_map();
  if (fields.empty()) return std::nullopt;
  model::leader_status status{.state = fields["state"],
                              .observed_head = parse_number<std::uint32_t>(fields["observed_head"]).value_or(0),
                              .backpressure = model::parse_limit_name(fields["paused_by"])};
  if (fields["error"] != no_error_code) status.error = parse_error_code(fields["error"]);
  return status;
}

}  // namespace windlass::redis
