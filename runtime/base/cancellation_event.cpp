#include "runtime/base/cancellation_event.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <system_error>

#include "runtime/base/error.hpp"

namespace windlass {

cancellation_event::cancellation_event() : event_fd_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
  if (event_fd_ < 0) throw std::system_error{errno, std::system_category(), "eventfd"};
}

cancellation_event::~cancellation_event() {
  close(event_fd_);
}

void cancellation_event::cancel() {
  is_cancelled_ = true;
  wake();
}

void cancellation_event::throw_if_cancelled() const {
  if (is_cancelled_) throw operation_error{error_kind::interrupted, "interrupted"};
}

// NOLINTNEXTLINE(readability-make-member-function-const): it modifies kernel state.
void cancellation_event::wake() {
  eventfd_write(event_fd_, 1);
}

bool cancellation_event::wait(int fd, short events, milliseconds timeout) {
  throw_if_cancelled();
  std::array<pollfd, 2> poll_fds{{{.fd = fd, .events = events}, {.fd = event_fd_, .events = POLLIN}}};
  poll(poll_fds.data(), poll_fds.size(), static_cast<int>(std::clamp<std::int64_t>(timeout.count(), 0, INT_MAX)));
  eventfd_t wake_count = 0;
  if (poll_fds[1].revents != 0) eventfd_read(event_fd_, &wake_count);
  if (is_cancelled_) wake();  // Other threads may be waiting too.
  throw_if_cancelled();
  return poll_fds[0].revents != 0;
}

void cancellation_event::sleep(milliseconds duration) {
  const auto deadline = steady::now() + duration;
  do wait(-1, 0, std::chrono::ceil<milliseconds>(deadline - steady::now()));
  while (steady::now() < deadline);
}

}  // namespace windlass
