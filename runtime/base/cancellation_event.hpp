// Lets one thread cancel or wake another thread that waits on a socket.
#pragma once

#include <atomic>
#include <memory>

#include "runtime/base/time.hpp"

namespace windlass {

class cancellation_event {
 public:
  cancellation_event();
  cancellation_event(const cancellation_event&) = delete;
  cancellation_event& operator=(const cancellation_event&) = delete;
  ~cancellation_event();

  /// Makes all current and future waits throw an `interrupted` error.
  void cancel();
  bool is_cancelled() const { return is_cancelled_; }
  void throw_if_cancelled() const;

  /// Ends the current or next wait without an error.
  void wake();

  /// Waits until `fd` (-1 for none) has one of the poll `events`. Returns false after `wake` or `timeout`.
  bool wait(int fd, short events, milliseconds timeout);
  void sleep(milliseconds duration);

 private:
  int event_fd_;
  std::atomic<bool> is_cancelled_ = false;
};

using cancellation_ptr = std::shared_ptr<cancellation_event>;

}  // namespace windlass
