// Operational errors. Each has a kind, which is safe to show anywhere, and a message for the operator. Use assert.hpp
// to detect bugs.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <exception>
#include <expected>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace windlass {

/// The order has no meaning. error.cpp defines the properties of each kind.
enum class error_kind : std::uint8_t {
  internal,
  interrupted,
  refused,
  invalid_config,
  literal_password,
  wrong_chain,
  wrong_environment,
  no_common_anchor,
  finality_violated,
  state_mismatch,
  malformed,
  unsupported_protocol,
  node_unreachable,
  node_stalled,
  node_behind,
  node_lacks_range,
  data_missing,
  unlinked_block,
  temporary_file,
  no_abi_source,
  unknown_abi,
  chain_api,
  decoders_lost,
  peer_unreachable,
  redis_unreachable,
  redis_unavailable,
  redis_out_of_memory,
  redis_auth,
  redis_misconfigured,
  storage_format,
  lease_lost,
  rival_writer,
  filter_mismatch,
  cursor_invalid,
  cursor_expired,
  cursor_mismatch,
};

enum class retry_policy : std::uint8_t {
  same_node,
  any_node,    ///< Fail over now, and try this node again in the next round.
  other_node,  ///< Fail over. Fatal once every node has failed in this way.
  fatal,
};

enum class subsystem : std::uint8_t { general, source, decoding, redis };

std::vector<error_kind> list_error_kinds();
/// The public code, such as `lease-lost`.
std::string_view get_error_code(error_kind kind);
/// Returns `internal` if `code` is unknown to this version.
error_kind parse_error_code(std::string_view code);
retry_policy get_retry_policy(error_kind kind);
subsystem get_subsystem(error_kind kind);
int get_exit_status(error_kind kind);

/// Thrown within a thread. Between threads and actors it is passed in an `error_or`.
struct operation_error : std::exception {
  error_kind kind = error_kind::internal;
  std::string message;

  operation_error() = default;
  template <class... Args>
  operation_error(error_kind initial_kind, fmt::format_string<Args...> format, Args&&... args)
      : kind{initial_kind}, message{fmt::format(format, std::forward<Args>(args)...)} {}

  const char* what() const noexcept override { return message.c_str(); }
};

template <class T = void>
using error_or = std::expected<T, operation_error>;

/// Returns the result of `function`, or the exception that it threw.
template <class Function, class T = std::invoke_result_t<Function>>
[[nodiscard]] error_or<T> try_invoke(Function&& function) {
  try {
    if constexpr (std::is_void_v<T>) {
      function();
      return {};
    } else {
      return function();
    }
  } catch (const operation_error& error) {
    return std::unexpected{error};
  } catch (const std::exception& error) {
    return std::unexpected{operation_error{error_kind::internal, "{}", error.what()}};
  }
}

/// For best-effort work whose failure the caller cannot act on.
template <class Function>
void ignore_errors(Function&& function) {
  std::ignore = try_invoke(function);
}

template <class T>
void throw_if_error(const error_or<T>& result) {
  if (!result) throw operation_error{result.error()};
}

/// Discards the error.
template <class T>
[[nodiscard]] std::optional<T> to_optional(const error_or<T>& result) {
  if (!result) return std::nullopt;
  return *result;
}

template <class T>
[[nodiscard]] bool has_error(const error_or<T>& result, error_kind kind) {
  return !result && result.error().kind == kind;
}

}  // namespace windlass
