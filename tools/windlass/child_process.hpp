// A handler's process, and the file descriptors that connect it.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "runtime/base/time.hpp"

namespace windlass::tools {

/// Throws a `client::error` whose message has `operation` and the description of `error_number`.
[[noreturn]] void throw_system_error(std::string_view operation, int error_number);

class file_descriptor {
 public:
  /// Throws if `fd` is negative, which means that `operation` failed.
  file_descriptor(int fd, std::string_view operation);
  file_descriptor(const file_descriptor&) = delete;
  file_descriptor& operator=(const file_descriptor&) = delete;
  ~file_descriptor() { close(); }

  int get() const { return fd_; }
  void close();

 private:
  int fd_;
};

struct exit_result {
  std::string failure;        ///< Such as `exited with 7`. Empty after exit status 0.
  bool is_temporary = false;  ///< The exit status was 75, EX_TEMPFAIL.
};

/// Runs a command without a shell, in a new process group. Ctrl-C therefore does not interrupt the current event, and
/// a timeout also kills the command's child processes.
class child_process {
 public:
  /// The descriptors become its standard input, output and error. Throws `client::error` if `command` cannot start.
  child_process(std::vector<std::string> command, int input_fd, int output_fd, int error_fd);
  child_process(const child_process&) = delete;
  child_process& operator=(const child_process&) = delete;
  /// Kills the process group unless `wait` has been called.
  ~child_process();

  /// Waits for the process to exit, and kills the process group after `timeout`. Call at most once.
  exit_result wait(milliseconds timeout);

 private:
  pid_t pid_ = 0;
};

}  // namespace windlass::tools
