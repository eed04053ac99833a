// Logging through spdlog, without exposing its headers. A background thread writes the lines from a bounded queue, so a
// blocked output drops log lines instead of blocking the caller.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace windlass::log {

enum class level : std::uint8_t { trace, debug, info, warn, error };

struct options {
  level threshold = level::info;
  bool is_pretty = true;     ///< Human-readable lines instead of pino's JSON format.
  bool uses_stdout = false;  ///< Only for commands whose standard output carries no data.
};

/// The `event` and `code` fields of a JSON line. Unlike the message they are stable: docs/monitoring.md lists them.
struct event_id {
  event_id(const char* event_name, std::string_view error_code = {}) : name{event_name}, code{error_code} {}
  std::string_view name;
  std::string_view code;
};

/// Call before any other thread logs.
void configure(const options& settings);
void set_chain_id(std::string chain_id_hex);
bool is_enabled(level severity);
void write(level severity, std::string_view component, event_id event, std::string_view message);
/// Waits until the queued lines are written. Returns the number of lines that are lost if the process exits now: 0,
/// unless the output blocks.
std::size_t flush_lines();

/// Shows `line` below the log when standard error is a terminal. An empty line removes it.
void show_status_line(std::string_view line);

/// The logger of one component.
struct channel {
  std::string_view component;

  template <class... Args>
  void debug(event_id event, fmt::format_string<Args...> format, Args&&... args) const {
    write_if_enabled(level::debug, event, format, std::forward<Args>(args)...);
  }
  template <class... Args>
  void info(event_id event, fmt::format_string<Args...> format, Args&&... args) const {
    write_if_enabled(level::info, event, format, std::forward<Args>(args)...);
  }
  template <class... Args>
  void warn(event_id event, fmt::format_string<Args...> format, Args&&... args) const {
    write_if_enabled(level::warn, event, format, std::forward<Args>(args)...);
  }
  template <class... Args>
  void error(event_id event, fmt::format_string<Args...> format, Args&&... args) const {
    write_if_enabled(level::error, event, format, std::forward<Args>(args)...);
  }

  template <class... Args>
  void write_if_enabled(level severity, event_id event, fmt::format_string<Args...> format, Args&&... args) const {
    if (is_enabled(severity)) write(severity, component, event, fmt::format(format, std::forward<Args>(args)...));
  }
};

}  // namespace windlass::log
