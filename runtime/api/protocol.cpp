#include "runtime/api/protocol.hpp"

#include "runtime/base/text.hpp"

namespace windlass::api {

client_error to_client_error(const operation_error& cause) {
  const auto code = get_error_code(cause.kind);
  switch (cause.kind) {
    case error_kind::refused:
    case error_kind::data_missing:
    case error_kind::cursor_invalid:
    case error_kind::cursor_expired:
    case error_kind::cursor_mismatch: return {code, cause.message};
    case error_kind::lease_lost: return {code, cause.message, net::close_code::try_again_later};
    default: return {code, "the server cannot read the events; its log has the cause", net::close_code::internal_error};
  }
}

std::string format_error_message(const client_error& error) {
  return fmt::format(R"({{"type":"error","code":"{}","message":{}}})", error.code, to_json_string(error.message));
}

std::string format_events_prefix(std::string_view cursor, std::uint32_t head_block, std::uint32_t irreversible_block) {
  return fmt::format(R"({{"type":"events","cursor":"{}","headBlock":{},"irreversibleBlock":{},"events":[)", cursor,
                     head_block, irreversible_block);
}

}  // namespace windlass::api
