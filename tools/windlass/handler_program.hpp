// Passes events to a user-supplied program. A failed event throws `client::temporary_failure` or
// `std::runtime_error`, and a program that cannot be started or violates the protocol throws `client::error`.
#pragma once

#include <memory>

#include "tools/windlass/child_process.hpp"

namespace windlass::tools {

/// Runs `command` with `line` on its standard input. The event has failed unless it exits with 0 within `timeout`.
void run_handler_program(const std::vector<std::string>& command, std::string_view line, milliseconds timeout);

/// Runs `command` with `{"kind":"resume"}` as its event, and returns the cursor of its reply `resume [CURSOR]`.
std::string request_handler_cursor(const std::vector<std::string>& command, milliseconds timeout);

/// A program that reads one event per line, and replies `ack ID`, `fail ID [REASON]` or `retry ID [REASON]` to each.
class long_running_handler {
 public:
  long_running_handler(std::vector<std::string> command, milliseconds timeout, bool stores_cursors);
  long_running_handler(const long_running_handler&) = delete;
  long_running_handler& operator=(const long_running_handler&) = delete;
  ~long_running_handler();

  /// Starts the program if it is not running, writes `line` and waits for the reply.
  void handle_event(std::string_view line, std::string_view event_id);
  /// Like `request_handler_cursor`, for the running program.
  std::string request_cursor();
  /// Closes the program's input and waits for it to exit.
  exit_result stop();

 private:
  struct session;

  std::optional<std::string> send_event_line(std::string_view line);

  std::vector<std::string> command_;
  milliseconds timeout_;
  bool stores_cursors_;
  std::unique_ptr<session> session_;
};

}  // namespace windlass::tools
