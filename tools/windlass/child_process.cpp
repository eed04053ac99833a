#include "tools/windlass/child_process.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>
#include <windlass/client.hpp>

#include <algorithm>
#include <csignal>
#include <future>
#include <utility>

namespace windlass::tools {

void throw_system_error(std::string_view operation, int error_number) {
  throw client::error{fmt::format("cannot {}: {}", operation, std::generic_category().message(error_number))};
}

file_descriptor::file_descriptor(int fd, std::string_view operation) : fd_{fd} {
  if (fd_ < 0) throw_system_error(operation, errno);
}

void file_descriptor::close() {
  if (fd_ >= 0) ::close(std::exchange(fd_, -1));
}

child_process::child_process(std::vector<std::string> command, int input_fd, int output_fd, int error_fd) {
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(), [](std::string& argument) { return argument.data(); });
  posix_spawn_file_actions_t file_actions{};
  posix_spawn_file_actions_init(&file_actions);
  posix_spawn_file_actions_adddup2(&file_actions, input_fd, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&file_actions, output_fd, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&file_actions, error_fd, STDERR_FILENO);
  sigset_t all_signals{};
  sigfillset(&all_signals);
  posix_spawnattr_t attributes{};
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all_signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  const int error_number = posix_spawnp(&pid_, argv[0], &file_actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&file_actions);
  if (error_number != 0) throw_system_error("run the handler " + command[0], error_number);
}

child_process::~child_process() {
  if (pid_ == 0) return;
  killpg(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

exit_result child_process::wait(milliseconds timeout) {
  const auto pid = std::exchange(pid_, 0);
  // WNOWAIT leaves the process unreaped, so that its pid cannot be reused before `killpg`.
  const auto exit_future = std::async(std::launch::async, [pid] {
    siginfo_t info{};
    while (waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
    }
  });
  const bool timed_out = exit_future.wait_for(timeout) == std::future_status::timeout;
  if (timed_out) killpg(pid, SIGKILL);
  exit_future.wait();
  int status = 0;
  if (waitpid(pid, &status, 0) != pid) throw_system_error("get the exit status of the handler", errno);
  if (timed_out) return {fmt::format("took longer than {} ms", timeout.count())};
  if (WIFSIGNALED(status)) return {fmt::format("was terminated by signal {}", WTERMSIG(status))};
  if (WEXITSTATUS(status) == 0) return {};
  return {.failure = fmt::format("exited with {}", WEXITSTATUS(status)),
          .is_temporary = WEXITSTATUS(status) == EX_TEMPFAIL};
}

}  // namespace windlass::tools
