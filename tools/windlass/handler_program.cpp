#include "tools/windlass/handler_program.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>
#include <windlass/client.hpp>

#include <algorithm>
#include <array>

#include "runtime/base/limits.hpp"
#include "runtime/base/text.hpp"

namespace windlass::tools {
namespace {

constexpr std::size_t error_tail_bytes = 1000;
constexpr std::size_t max_reply_bytes = 64 * limits::kib;
constexpr std::string_view resume_request = "{\"kind\":\"resume\"}\n";

/// An anonymous file in memory. Unlike a pipe, it cannot fill up and block either process.
struct memory_file : file_descriptor {
  memory_file() : file_descriptor{memfd_create("windlass-handler", MFD_CLOEXEC), "create a file in memory"} {}

  void write_content(std::string_view content) const {
    if (pwrite(get(), content.data(), content.size(), 0) != std::ssize(content))
      throw_system_error("store the event", errno);
  }
  std::string read_content() const {
    std::string text(static_cast<std::size_t>(std::max<off_t>(lseek(get(), 0, SEEK_END), 0)), '\0');
    text.resize(static_cast<std::size_t>(std::max<ssize_t>(pread(get(), text.data(), text.size(), 0), 0)));
    return text;
  }
};

std::array<int, 2> create_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_system_error("create a pipe", errno);
  return ends;
}

[[noreturn]] void throw_handler_failure(const exit_result& result, std::string_view reason = {}) {
  reason.remove_prefix(reason.size() - std::min(reason.size(), error_tail_bytes));
  const auto message = fmt::format("the handler {}{}{}", result.failure, reason.empty() ? "" : ": ", reason);
  if (result.is_temporary) throw client::temporary_failure{message};
  throw std::runtime_error{message};
}

/// Throws unless `reply` acknowledges the event. It must contain `event_id`, so that a duplicate reply cannot
/// acknowledge the next event.
void check_reply(std::string_view reply, std::string_view event_id) {
  const auto verb = reply.substr(0, reply.find(' '));
  const auto arguments = trim_whitespace(reply.substr(verb.size()));
  const auto reason = arguments.substr(std::min(arguments.size(), event_id.size()));
  if (arguments.starts_with(event_id) && (reason.empty() || reason.starts_with(' '))) {
    if (verb == "ack") return;
    if (verb == "fail" || verb == "retry")
      throw_handler_failure({.failure = fmt::format("replied {}", verb), .is_temporary = verb == "retry"},
                            trim_whitespace(reason));
  }
  throw client::error{
      fmt::format("the handler wrote '{:.200}', expected ack, fail or retry followed by the event_id {}",
                  escape_unprintable(reply), escape_unprintable(event_id))};
}

std::string parse_resume_reply(std::string_view reply) {
  reply = trim_whitespace(reply);
  const auto verb = reply.substr(0, reply.find(' '));
  if (verb == "resume") return std::string{reply.substr(verb.size())};
  throw client::error{fmt::format("the handler replied '{:.200}' to {}, expected resume followed by its stored cursor",
                                  escape_unprintable(reply), trim_whitespace(resume_request))};
}

/// Without its cursor the handler cannot continue, so every failure that is not temporary ends the run.
template <class Function>
std::string invoke_cursor_request(Function request) {
  try {
    return parse_resume_reply(request());
  } catch (const client::temporary_failure&) {
    throw;
  } catch (const std::runtime_error& failure) {
    throw operation_error{error_kind::refused, "cannot load the cursor: {}", failure.what()};
  }
}

void run_program(const std::vector<std::string>& command, std::string_view line, int output_fd, milliseconds timeout) {
  const memory_file input;
  const memory_file error_file;
  input.write_content(line);
  const auto result = child_process{command, input.get(), output_fd, error_file.get()}.wait(timeout);

  const auto content = error_file.read_content();
  const auto error_output = trim_whitespace(content);
  if (!error_output.empty())
    for (const auto error_line : split_text(error_output, '\n'))
      fmt::print(stderr, "{}\n", escape_unprintable(error_line));
  if (!result.failure.empty()) throw_handler_failure(result, error_output);
}

}  // namespace

void run_handler_program(const std::vector<std::string>& command, std::string_view line, milliseconds timeout) {
  run_program(command, line, STDOUT_FILENO, timeout);
}

std::string request_handler_cursor(const std::vector<std::string>& command, milliseconds timeout) {
  return invoke_cursor_request([&] {
    const memory_file output;
    run_program(command, resume_request, output.get(), timeout);
    return output.read_content();
  });
}

struct long_running_handler::session {
  struct pipe_ends {
    explicit pipe_ends(std::array<int, 2> ends)
        : read_end{ends[0], "create a pipe"}, write_end{ends[1], "create a pipe"} {}

    file_descriptor read_end;
    file_descriptor write_end;
  };

  explicit session(const std::vector<std::string>& command)
      : child{command, input.read_end.get(), output.write_end.get(), STDERR_FILENO} {
    input.read_end.close();
    output.write_end.close();
    fcntl(input.write_end.get(), F_SETFL, O_NONBLOCK);
  }

  pipe_ends input{create_pipe()};
  pipe_ends output{create_pipe()};
  child_process child;
  std::string received;
  bool has_replied = false;
};

long_running_handler::long_running_handler(std::vector<std::string> command, milliseconds timeout, bool stores_cursors)
    : command_{std::move(command)}, timeout_{timeout}, stores_cursors_{stores_cursors} {}

long_running_handler::~long_running_handler() = default;

void long_running_handler::handle_event(std::string_view line, std::string_view event_id) {
  for (;;) {
    if (!session_) session_ = std::make_unique<session>(command_);
    if (const auto reply = send_event_line(line)) return check_reply(trim_whitespace(*reply), event_id);
    const bool has_replied = session_->has_replied;
    auto result = stop();
    // The program may have exited between two events, so only a new process's exit counts as a failure of this event.
    // A program that stores cursors may have stored the event, which is checked after a failure.
    if (has_replied && !result.is_temporary && !stores_cursors_) continue;
    if (result.failure.empty()) result.failure = "exited without a reply";
    throw_handler_failure(result);
  }
}

std::string long_running_handler::request_cursor() {
  return invoke_cursor_request([this] {
    for (;;) {
      const bool is_new_process = !session_;
      if (is_new_process) session_ = std::make_unique<session>(command_);
      if (auto reply = send_event_line(resume_request)) return std::move(*reply);
      auto result = stop();
      if (result.failure.empty()) result.failure = "exited without a reply";
      if (is_new_process) throw_handler_failure(result);
    }
  });
}

/// Writes `line` and returns the reply, or `nullopt` if the program has closed its input or output.
std::optional<std::string> long_running_handler::send_event_line(std::string_view line) {
  const auto deadline = steady::now() + timeout_;
  const int input_fd = session_->input.write_end.get();
  const int output_fd = session_->output.read_end.get();
  auto& received = session_->received;
  for (;;) {
    if (!line.empty()) {
      const auto bytes_written = write(input_fd, line.data(), line.size());
      if (bytes_written < 0 && errno != EAGAIN) return std::nullopt;
      line.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(bytes_written, 0)));
    }
    const auto reply_size = received.find('\n');
    if (line.empty() && reply_size != std::string::npos) {
      auto reply = received.substr(0, reply_size);
      received.erase(0, reply_size + 1);
      session_->has_replied = true;
      return reply;
    }
    if (received.size() > max_reply_bytes)
      throw client::error{fmt::format("the handler's reply is longer than {} bytes", max_reply_bytes)};

    const auto remaining_ms = std::chrono::ceil<milliseconds>(deadline - steady::now()).count();
    if (remaining_ms <= 0) {
      session_.reset();
      throw_handler_failure({fmt::format("took longer than {} ms", timeout_.count())});
    }
    std::array<pollfd, 2> poll_fds{{{output_fd, POLLIN, 0}, {line.empty() ? -1 : input_fd, POLLOUT, 0}}};
    poll(poll_fds.data(), poll_fds.size(), static_cast<int>(std::min<std::int64_t>(remaining_ms, INT32_MAX)));
    if (poll_fds[0].revents == 0) continue;
    std::array<char, 4 * limits::kib> chunk{};
    const auto size = read(output_fd, chunk.data(), chunk.size());
    if (size <= 0) return std::nullopt;
    received.append(chunk.data(), static_cast<std::size_t>(size));
  }
}

exit_result long_running_handler::stop() {
  const auto stopped_session = std::move(session_);
  if (!stopped_session) return {};
  stopped_session->input.write_end.close();
  return stopped_session->child.wait(timeout_);
}

}  // namespace windlass::tools
