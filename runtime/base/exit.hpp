// Exits the process in bounded time, even if an operation is blocked.
#pragma once

#include <functional>
#include <thread>

#include "runtime/base/error.hpp"
#include "runtime/base/time.hpp"

namespace windlass {

/// Calls `on_timeout` on another thread, unless the timer is destroyed within `timeout`.
class deadline_timer {
 public:
  deadline_timer(milliseconds timeout, std::function<void()> on_timeout);

 private:
  std::jthread thread_;
};

/// Flushes the log, and prints the error of `result` on standard error. If either output blocks, it exits with
/// `exit_status` instead of returning, because a normal exit would block too.
void write_final_output(const error_or<>& result, int exit_status);

}  // namespace windlass
