#include "runtime/base/exit.hpp"

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "runtime/base/log.hpp"
#include "runtime/base/text.hpp"

namespace windlass {

deadline_timer::deadline_timer(milliseconds timeout, std::function<void()> on_timeout)
    : thread_{[timeout, on_timeout = std::move(on_timeout)](const std::stop_token& stop_token) {
        std::mutex mutex;
        std::unique_lock lock{mutex};
        std::condition_variable_any{}.wait_for(lock, stop_token, timeout, [] { return false; });
        if (!stop_token.stop_requested()) on_timeout();
      }} {}

void write_final_output(const error_or<>& result, int exit_status) {
  constexpr milliseconds stderr_timeout{1000};
  const auto lost_line_count = log::flush_lines();
  std::string text;
  if (lost_line_count > 0)
    text = fmt::format("windlass: {} log lines were dropped because the log output is blocked\n", lost_line_count);
  if (!result)
    for (const auto line : split_text(result.error().message, '\n'))
      text += fmt::format("windlass: {}\n", escape_unprintable(line));
  if (text.empty()) return;

  // The standard output of a failed command is data, so it is flushed without a timeout.
  std::fflush(stdout);
  const deadline_timer deadline{stderr_timeout, [exit_status] { std::_Exit(exit_status); }};
  std::fputs(text.c_str(), stderr);
  if (lost_line_count > 0) std::_Exit(exit_status);
}

}  // namespace windlass
