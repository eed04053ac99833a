#include "tests/support/process.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <simdjson.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "runtime/base/digest.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace windlass::test {
namespace {

std::string format_event_fields(std::string_view event, std::string_view code) {
  return fmt::format(R"("event":"{}",)", event) + (code.empty() ? "" : fmt::format(R"("code":"{}",)", code));
}

/// Returns the level of `event` in the table of docs/monitoring.md, as the number in the `level` field of a JSON line.
int get_documented_level(std::string_view event) {
  static const auto page = read_file(get_source_path("docs/monitoring.md"));
  const auto table_offset = page.find("## Log events");
  int level = 10;
  for (const auto* level_name : {"trace", "debug", "info", "warn", "error"}) {
    if (page.find(fmt::format("\n| `{}` | {} |", event, level_name), table_offset) != std::string::npos) return level;
    level += 10;
  }
  throw operation_error{error_kind::internal, "docs/monitoring.md does not list the log event '{}'", event};
}

bool is_alphanumeric(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) != 0;
}

std::optional<double> parse_decimal(std::string_view word) {
  if (word.empty() || word.front() < '0' || word.front() > '9') return std::nullopt;
  double number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number, std::chars_format::fixed);
  if (error != std::errc{} || end != word.end()) return std::nullopt;
  return number;
}

bool has_fact(std::string_view text, std::string_view fact) {
  if (const auto number = parse_decimal(fact)) return std::ranges::contains(get_numbers(text), *number);
  for (auto offset = text.find(fact); offset != std::string_view::npos; offset = text.find(fact, offset + 1))
    if (offset == 0 || !is_alphanumeric(fact.at(0)) || !is_alphanumeric(text[offset - 1])) return true;
  return false;
}

bool poll_until(milliseconds timeout, const std::function<bool()>& condition) {
  for (const auto deadline = steady::now() + timeout; !condition(); std::this_thread::sleep_for(milliseconds{2}))
    if (steady::now() > deadline) return false;
  return true;
}

std::vector<char*> make_c_string_array(const std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](const auto& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

}  // namespace

bool wait_until(const std::function<bool()>& condition) {
  return poll_until(test_timeout, condition);
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream{path, std::ios::binary}.rdbuf();
  return content.str();
}

std::string get_source_path(std::string_view relative_path) {
  return std::filesystem::path{WINDLASS_SOURCE_DIR} / relative_path;
}

std::string get_program_path(std::string_view program) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / program;
}

temporary_directory::temporary_directory()
    : root_{std::filesystem::temp_directory_path() / ("windlass-" + generate_random_token().substr(0, 12))} {
  std::filesystem::create_directory(root_);
}

temporary_directory::~temporary_directory() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

std::string temporary_directory::write_file(std::string_view file, std::string_view content) const {
  std::ofstream{get_path(file), std::ios::binary} << content;
  return get_path(file);
}

process::process(const std::vector<std::string>& command, const std::vector<std::string>& environment) {
  auto variables = environment;
  for (char** inherited = environ; *inherited != nullptr; ++inherited) variables.emplace_back(*inherited);
  const auto argv = make_c_string_array(command);
  const auto envp = make_c_string_array(variables);
  const std::array<std::string, 3> streams{"/dev/null", output_directory_.write_file("out", ""),
                                           output_directory_.write_file("err", "")};
  pid_ = fork();
  if (pid_ < 0) throw std::system_error{errno, std::generic_category(), "fork"};
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (std::size_t fd = 0; fd < streams.size(); ++fd)
    dup2(open(streams[fd].c_str(), O_RDWR | O_APPEND), static_cast<int>(fd));
  close_range(3, ~0U, 0);
  execvpe(argv[0], argv.data(), envp.data());
  perror(argv[0]);
  _exit(127);
}

process::~process() {
  send_signal(SIGKILL);
  wait_for_exit();
}

void process::send_signal(int signal_number) {
  if (!is_running()) return;
  kill(pid_, signal_number);
  siginfo_t ignored{};
  if (signal_number == SIGSTOP) waitid(P_PID, static_cast<id_t>(pid_), &ignored, WSTOPPED | WEXITED | WNOWAIT);
}

bool process::is_running() {
  int status = 0;
  rusage usage{};
  if (!exit_status_ && wait4(pid_, &status, WNOHANG, &usage) == pid_) {
    exit_status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    cpu_seconds_ = 0;
    for (const auto& time : {usage.ru_utime, usage.ru_stime})
      cpu_seconds_ += static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
  }
  return !exit_status_;
}

int process::wait_for_exit(milliseconds timeout) {
  poll_until(timeout, [this] {
    get_peak_memory_bytes();  // Samples the value, which is unavailable after the process has exited.
    return !is_running();
  });
  return exit_status_.value_or(-1);
}

bool process::wait_for_output(std::string_view text) const {
  if (wait_until([&] { return get_output().contains(text); })) return true;
  fmt::print(stderr, "timed out waiting for '{}' in:\n{:.20000}", text, get_output());
  return false;
}

bool process::wait_for_log_event(std::string_view event, std::string_view code, const fact_list& facts) const {
  if (wait_until([&] { return !get_log_messages(get_output(), event, code, facts).empty(); })) return true;
  fmt::print(stderr, "timed out waiting for the log event '{}' with code '{}' and facts {} in:\n{:.20000}", event, code,
             facts, get_output());
  return false;
}

std::vector<double> get_numbers(std::string_view text) {
  std::string words{text};
  std::ranges::replace_if(words, [](char character) { return character != '.' && !is_alphanumeric(character); }, ' ');
  std::vector<double> numbers;
  for (auto word : split_text(words, ' ')) {
    for (const std::string_view suffix : {".", "ms", "s"})
      if (word.ends_with(suffix)) word.remove_suffix(suffix.size());
    if (const auto number = parse_decimal(word)) numbers.push_back(*number);
  }
  return numbers;
}

bool has_facts(std::string_view text, const fact_list& facts) {
  return std::ranges::all_of(facts, [&](std::string_view fact) { return has_fact(text, fact); });
}

std::string describe_missing_facts(std::string_view text, const fact_list& facts) {
  return has_facts(text, facts) ? "" : fmt::format("expected {} in: {}", facts, text);
}

std::vector<std::string> get_log_messages(std::string_view log, std::string_view event, std::string_view code,
                                          const fact_list& facts) {
  get_documented_level(event);
  const auto fields = format_event_fields(event, code);
  simdjson::dom::parser parser;
  std::vector<std::string> messages;
  for (const auto line : split_text(log, '\n')) {
    std::string_view message;
    // The last line does not parse while it is being written.
    if (!line.contains(fields) || parser.parse(line.data(), line.size())["msg"].get(message) != simdjson::SUCCESS)
      continue;
    if (has_facts(message, facts)) messages.emplace_back(message);
  }
  return messages;
}

std::size_t count_log_events(std::string_view log, std::string_view event, std::string_view code) {
  if (const auto count = get_log_messages(log, event, code).size(); count > 0) return count;
  for (int level = get_documented_level(event); level > 0; level -= 10)
    if (log.contains(fmt::format(R"({{"level":{},)", level))) return 0;
  throw operation_error{error_kind::internal, "the log has no JSON line at or below the level of '{}':\n{:.2000}",
                        event, log};
}

double process::get_cpu_seconds() {
  clockid_t clock{};
  timespec usage{};
  if (is_running() && clock_getcpuclockid(pid_, &clock) == 0 && clock_gettime(clock, &usage) == 0)
    cpu_seconds_ = static_cast<double>(usage.tv_sec) + static_cast<double>(usage.tv_nsec) / 1e9;
  return cpu_seconds_;
}

std::size_t process::get_peak_memory_bytes() {
  // wait4 is not used because its maximum includes the memory of the test process at the time of the fork.
  const auto status = exit_status_ ? "" : read_file(fmt::format("/proc/{}/status", pid_));
  const auto offset = status.find("VmHWM:");
  if (offset != std::string::npos) peak_memory_bytes_ = 1024 * std::stoul(status.substr(offset + 6));
  return peak_memory_bytes_;
}

run_result run_process(const std::vector<std::string>& command, const std::vector<std::string>& environment) {
  process child{command, environment};
  return {.status = child.wait_for_exit(), .out = child.get_stdout(), .err = child.get_stderr()};
}

run_result run_windlass(std::vector<std::string> arguments, const std::vector<std::string>& environment) {
  arguments.insert(arguments.begin(), get_program_path("windlass"));
  return run_process(arguments, environment);
}

std::size_t count_occurrences(std::string_view substring, std::string_view text) {
  std::size_t count = 0;
  for (auto offset = text.find(substring); offset != std::string_view::npos; offset = text.find(substring, offset + 1))
    ++count;
  return count;
}

std::vector<std::string> split_lines(std::string_view text) {
  auto lines = split_text(text, '\n');
  if (lines.back().empty()) lines.pop_back();
  return {lines.begin(), lines.end()};
}

}  // namespace windlass::test
