// Child processes and temporary files for tests and benchmarks. The destructors kill the processes and remove the
// files.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/time.hpp"

namespace windlass::test {

/// Long enough for a sanitized build on a busy machine. Only a failing test waits this long.
inline constexpr milliseconds test_timeout{60'000};

/// Memory checks are skipped in sanitized builds, because the sanitizer's memory use would dominate the measurement.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool is_sanitized = true;
#else
inline constexpr bool is_sanitized = false;
#endif

/// Polls `condition` until it is true. Returns false if `test_timeout` expires first.
bool wait_until(const std::function<bool()>& condition);

/// Returns a loopback port that has no listener, and that the kernel does not assign to outgoing connections.
std::uint16_t find_free_port();

std::string read_file(const std::filesystem::path& path);
/// Returns the absolute path of a file in the source tree.
std::string get_source_path(std::string_view relative_path);
/// Returns the absolute path of `program` in the build tree.
std::string get_program_path(std::string_view program);

class temporary_directory {
 public:
  temporary_directory();
  temporary_directory(const temporary_directory&) = delete;
  temporary_directory& operator=(const temporary_directory&) = delete;
  ~temporary_directory();

  std::string get_path(std::string_view file = "") const { return root_ / file; }
  /// Returns the file's path.
  std::string write_file(std::string_view file, std::string_view content) const;

 private:
  std::filesystem::path root_;
};

/// The parts of a message that every rewording keeps: setting names, flags, paths, numbers and the like. A number
/// matches only the same number, and any other fact matches at the start of a word.
using fact_list = std::vector<std::string_view>;

class process {
 public:
  /// `environment` contains `NAME=value` items to add to the inherited environment.
  explicit process(const std::vector<std::string>& command, const std::vector<std::string>& environment = {});
  process(const process&) = delete;
  process& operator=(const process&) = delete;
  /// Kills the process if it is still running.
  ~process();

  pid_t get_pid() const { return pid_; }
  void send_signal(int signal_number);
  bool is_running();
  /// Returns the exit status, 128 plus the number of the terminating signal, or -1 if `timeout` expires first.
  int wait_for_exit(milliseconds timeout = test_timeout);

  std::string get_stdout() const { return read_file(output_directory_.get_path("out")); }
  std::string get_stderr() const { return read_file(output_directory_.get_path("err")); }
  std::string get_output() const { return get_stdout() + get_stderr(); }
  /// Waits for `text` in the output. Use it only for data and for other programs, never for a windlass message.
  bool wait_for_output(std::string_view text) const;

  /// Waits for a JSON log line with this `event` and, if given, this `code` and these `facts` in its message.
  /// Throws if docs/monitoring.md does not list `event`.
  bool wait_for_log_event(std::string_view event, std::string_view code = {}, const fact_list& facts = {}) const;

  // The usage so far, or the total after the process has exited.
  double get_cpu_seconds();
  std::size_t get_peak_memory_bytes();

 private:
  temporary_directory output_directory_;
  pid_t pid_;
  std::optional<int> exit_status_;
  double cpu_seconds_ = 0;
  std::size_t peak_memory_bytes_ = 0;
};

struct run_result {
  int status = 0;
  std::string out, err;
};
run_result run_process(const std::vector<std::string>& command, const std::vector<std::string>& environment = {});
run_result run_windlass(std::vector<std::string> arguments, const std::vector<std::string>& environment = {});

std::size_t count_occurrences(std::string_view substring, std::string_view text);
/// Returns the decimal numbers in `text`, in order. The digits in a name, a hash or an IP address are not numbers.
std::vector<double> get_numbers(std::string_view text);
bool has_facts(std::string_view text, const fact_list& facts);
/// Returns an empty string if `text` has all `facts`.
std::string describe_missing_facts(std::string_view text, const fact_list& facts);

/// Returns the `msg` of each JSON line in `log` with this `event` and, if given, this `code` and these `facts`. Throws
/// if docs/monitoring.md does not list `event`.
std::vector<std::string> get_log_messages(std::string_view log, std::string_view event, std::string_view code = {},
                                          const fact_list& facts = {});
/// Returns the number of JSON lines in `log` with this `event` and, if given, this `code`. Throws instead of returning
/// 0 if `log` has no JSON line at or below the level of `event`, since the format or level could then hide the event.
std::size_t count_log_events(std::string_view log, std::string_view event, std::string_view code = {});
/// Returns the lines of `text`, without the empty one after the last newline.
std::vector<std::string> split_lines(std::string_view text);

}  // namespace windlass::test
