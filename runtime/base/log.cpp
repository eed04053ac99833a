#include "runtime/base/log.hpp"

#include <spdlog/async_logger.h>
#include <spdlog/details/thread_pool.h>
#include <spdlog/sinks/ansicolor_sink.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "runtime/base/limits.hpp"
#include "runtime/base/text.hpp"
#include "runtime/base/time.hpp"

namespace windlass::log {
namespace {

constexpr std::size_t queue_lines_max = 4096;
constexpr std::size_t queue_bytes_max = 4 * limits::mib;
/// Additional capacity for error lines, because they explain why the process exits.
constexpr std::size_t reserved_line_count = 16;
/// How long a caller waits for a full queue to become half empty before lines are dropped.
constexpr milliseconds drain_timeout{200};
/// The timeouts of `flush_lines`, for one line and for all lines.
constexpr milliseconds flush_line_timeout{2000};
constexpr milliseconds flush_timeout{10'000};
/// A message of this level is not a log line: it redraws the status line.
constexpr auto redraw_level = spdlog::level::critical;

constexpr spdlog::level::level_enum to_spdlog_level(level severity) {
  return static_cast<spdlog::level::level_enum>(severity);
}
static_assert(to_spdlog_level(level::trace) == spdlog::level::trace &&
              to_spdlog_level(level::error) == spdlog::level::err);

std::string format_optional_field(std::string_view key, std::string_view value) {
  return value.empty() ? "" : fmt::format(R"("{}":"{}",)", key, value);
}

/// Opens a separate stream, because a blocked write holds the lock of its stream, and must not lock `stdout`.
std::FILE* open_stream(int descriptor) {
  auto* const stream = fdopen(descriptor, "w");
  return stream != nullptr ? stream : std::fopen("/dev/null", "we");
}

/// Admits lines to spdlog's queue, and is the sink that receives them on spdlog's thread. spdlog's overflow policies
/// either block without a timeout or drop a burst that a working output could accept. spdlog also has no byte limit,
/// its `flush` does not wait, and its thread pool joins without a timeout. The threshold is checked here because a
/// logger's or sink's level would filter out the `log_lines_dropped` warning too.
class log_queue : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  using level = log::level;  // Hides the base class's function of that name.

  level get_threshold() const { return options_.threshold; }

  void set_options(const options& settings) {
    flush_lines();
    const std::lock_guard lock{state_mutex_};
    options_ = settings;
    if (output_) open_output();
  }

  void set_chain_id(std::string chain_id_hex) {
    const std::lock_guard lock{state_mutex_};
    chain_id_ = std::move(chain_id_hex);
  }

  void write_line(level severity, std::string_view component, event_id event, std::string_view message) {
    std::unique_lock lock{state_mutex_};
    if (!is_dropping_ && (queued_line_count_ >= queue_lines_max || queued_bytes_ >= queue_bytes_max))
      is_dropping_ = !line_written_.wait_for(lock, drain_timeout, [this] { return is_half_empty(); });
    if (is_dropping_ && (severity != level::error || queued_line_count_ >= queue_lines_max + reserved_line_count)) {
      ++dropped_line_count_;
      return;
    }
    report_dropped_lines();
    enqueue_line(severity, component, event, message);
  }

  void show_status_line(std::string_view line) {
    std::unique_lock lock{state_mutex_};
    if (line == status_line_) return;
    status_line_ = line;
    if (!is_redraw_queued_) get_logger().log(redraw_level, "");
    is_redraw_queued_ = true;
    // The caller removes the line in order to print something else.
    if (line.empty()) line_written_.wait_for(lock, drain_timeout, [this] { return drawn_line_.empty(); });
  }

  std::size_t flush_lines() {
    std::unique_lock lock{state_mutex_};
    const auto deadline = steady::now() + flush_timeout;
    while (queued_line_count_ > 0) {
      const auto line_deadline = std::min(deadline, steady::now() + flush_line_timeout);
      if (line_written_.wait_until(lock, line_deadline) == std::cv_status::timeout) break;
    }
    return queued_line_count_ + dropped_line_count_;
  }

 private:
  bool is_half_empty() const {
    return queued_line_count_ <= queue_lines_max / 2 && queued_bytes_ <= queue_bytes_max / 2;
  }

  spdlog::logger& get_logger();

  void open_output() {
    output_ = std::make_shared<spdlog::sinks::ansicolor_sink<spdlog::details::console_nullmutex>>(
        open_stream(options_.uses_stdout ? STDOUT_FILENO : STDERR_FILENO), spdlog::color_mode::automatic);
    output_->set_pattern(options_.is_pretty ? "%H:%M:%S.%e %^%-7l%$ %v" : "%v");
  }

  void enqueue_line(level severity, std::string_view component, event_id event, std::string_view message) {
    const auto level_index = static_cast<int>(severity);
    const auto line =
        options_.is_pretty
            ? fmt::format("{}: {}", component, escape_unprintable(message))
            : fmt::format(R"({{"level":{},"time":{},{}"component":"{}","event":"{}",{}"msg":{}}})",
                          10 * (level_index + 1), get_unix_time_ms(), format_optional_field("chain_id", chain_id_),
                          component, event.name, format_optional_field("code", event.code), to_json_string(message));
    get_logger().log(to_spdlog_level(severity), spdlog::string_view_t{line});
    ++queued_line_count_;
    queued_bytes_ += line.size();
  }

  void report_dropped_lines() {
    if (dropped_line_count_ == 0) return;
    enqueue_line(level::warn, "log", event_id{"log_lines_dropped"},
                 fmt::format("{} log lines were dropped because the log output was blocked", dropped_line_count_));
    dropped_line_count_ = 0;
  }

  /// Runs on spdlog's thread, and holds no lock while it writes.
  void sink_it_(const spdlog::details::log_msg& message) override {
    const bool is_redraw = message.level == redraw_level;
    std::unique_lock lock{state_mutex_};
    const auto status_line = status_line_;
    const auto output = output_;
    if (is_redraw) is_redraw_queued_ = false;
    lock.unlock();

    if (!drawn_line_.empty()) draw_status_line("");
    if (!is_redraw) output->log(message);
    if (!status_line.empty()) draw_status_line(status_line);

    lock.lock();
    drawn_line_ = status_line;
    if (!is_redraw) {
      --queued_line_count_;
      queued_bytes_ -= message.payload.size();
    }
    if (is_half_empty()) {
      is_dropping_ = false;
      report_dropped_lines();
    }
    line_written_.notify_all();
  }

  void flush_() override {}  // `output_` flushes each line.

  static void draw_status_line(std::string_view line) {
    static auto* const terminal = open_stream(STDERR_FILENO);
    std::fputs(fmt::format("\r\x1b[K{}", line).c_str(), terminal);
    std::fflush(terminal);
  }

  options options_;
  std::mutex state_mutex_;
  std::condition_variable line_written_;
  std::shared_ptr<spdlog::details::thread_pool> thread_pool_;
  std::shared_ptr<spdlog::async_logger> logger_;
  spdlog::sink_ptr output_;
  std::string chain_id_;
  std::string status_line_;
  std::string drawn_line_;  ///< Changed only by spdlog's thread.
  std::size_t queued_line_count_ = 0;
  std::size_t queued_bytes_ = 0;
  std::size_t dropped_line_count_ = 0;
  bool is_dropping_ = false;
  bool is_redraw_queued_ = false;
};

/// Never destroyed: its thread may be blocked, and other threads may log during exit.
const std::shared_ptr<log_queue>& get_queue() {
  static const auto* const queue = new std::shared_ptr{std::make_shared<log_queue>()};
  return *queue;
}

/// Starts the thread with the first line, since most commands log nothing.
spdlog::logger& log_queue::get_logger() {
  if (!logger_) {
    open_output();
    // The extra capacity is for a report of dropped lines and a redraw, so that spdlog never has to overwrite a line.
    thread_pool_ = std::make_shared<spdlog::details::thread_pool>(queue_lines_max + 2 * reserved_line_count, 1);
    logger_ = std::make_shared<spdlog::async_logger>("windlass", get_queue(), thread_pool_,
                                                     spdlog::async_overflow_policy::overrun_oldest);
    logger_->set_level(spdlog::level::trace);
    std::atexit([] { log::flush_lines(); });
  }
  return *logger_;
}

}  // namespace

void configure(const options& settings) {
  get_queue()->set_options(settings);
}

void set_chain_id(std::string chain_id_hex) {
  get_queue()->set_chain_id(std::move(chain_id_hex));
}

bool is_enabled(level severity) {
  return severity >= get_queue()->get_threshold();
}

void write(level severity, std::string_view component, event_id event, std::string_view message) {
  if (is_enabled(severity)) get_queue()->write_line(severity, component, event, message);
}

std::size_t flush_lines() {
  return get_queue()->flush_lines();
}

void show_status_line(std::string_view line) {
  if (isatty(STDERR_FILENO) != 0) get_queue()->show_status_line(line);
}

}  // namespace windlass::log
