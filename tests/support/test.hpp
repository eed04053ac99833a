// Check macros for all tests. Define CAF_SUITE as the name of the test file before including this header.
#pragma once

#include <caf/test/unit_test.hpp>

#include "runtime/base/error.hpp"
#include "tests/support/process.hpp"

// CAF's comparison macros keep references beyond the end of a statement, so a reference into a temporary would dangle.
#undef CAF_CHECK_FUNC
#define CAF_CHECK_FUNC(func, x, y) \
  (::windlass::test::operands{x, y}.template check<func>(__FILE__, __LINE__, #x ", " #y))
#undef CAF_REQUIRE_FUNC
#define CAF_REQUIRE_FUNC(func, x, y) \
  (CAF_CHECK_FUNC(func, x, y) ? void() : ::caf::test::detail::requirement_failed(#x ", " #y))

/// Checks that `text` contains `substring`, and prints both on failure.
#define CHECK_CONTAINS(text, substring) \
  CAF_CHECK_EQUAL(::windlass::test::get_match_or_text(text, substring), std::string{substring})

/// Checks that the message `text` has each of the remaining arguments, which form a `fact_list`.
#define CHECK_FACTS(text, ...) CAF_CHECK_EQUAL(::windlass::test::describe_missing_facts(text, {__VA_ARGS__}), "")

/// Checks that `expression` throws an `operation_error` of the kind `kind_name`, with these facts in its message.
#define CHECK_ERROR(expression, kind_name, ...)                                                             \
  do {                                                                                                      \
    const auto checked_result = ::windlass::try_invoke([&] { static_cast<void>(expression); });             \
    CAF_CHECK_EQUAL(std::string{checked_result ? "no error" : get_error_code(checked_result.error().kind)}, \
                    std::string{get_error_code(::windlass::error_kind::kind_name)});                        \
    if (!checked_result) CHECK_FACTS(checked_result.error().message, __VA_ARGS__);                          \
  } while (false)

/// Checks that a command exited with status 1 and wrote these facts to standard error.
#define CHECK_COMMAND_FAILED(result, ...)         \
  do {                                            \
    const auto& failed_command = result;          \
    CAF_CHECK_EQUAL(failed_command.status, 1);    \
    CHECK_FACTS(failed_command.err, __VA_ARGS__); \
  } while (false)

/// Checks that `start` or `backfill` exited with the error `code`, and wrote these facts to standard error.
#define CHECK_FATAL_ERROR(result, code, ...)                                                             \
  do {                                                                                                   \
    const auto& failed_run = result;                                                                     \
    CAF_CHECK_EQUAL(failed_run.status, ::windlass::get_exit_status(::windlass::parse_error_code(code))); \
    CAF_CHECK_EQUAL(::windlass::test::count_log_events(failed_run.out, "fatal_error", code), 1U);        \
    CHECK_FACTS(failed_run.err, __VA_ARGS__);                                                            \
  } while (false)

namespace windlass::test {

template <class X, class Y>
struct operands {
  template <class Compare>
  bool check(const char* file, std::size_t line, const char* expression) const {
    return caf::test::detail::check(caf::test::engine::current_test(), file, line, expression, false, Compare{}(x, y),
                                    x, y);
  }

  const X& x;
  const Y& y;
};
template <class X, class Y>
operands(const X&, const Y&) -> operands<X, Y>;

inline std::string get_match_or_text(std::string_view text, std::string_view substring) {
  return std::string{text.contains(substring) ? substring : text};
}

}  // namespace windlass::test
