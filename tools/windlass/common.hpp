// Options and helpers that several commands use.
#pragma once

#include <functional>
#include <thread>

#include "config/settings.hpp"
#include "runtime/model/block.hpp"
#include "runtime/model/encoded_events.hpp"
#include "runtime/redis/keys.hpp"

namespace windlass::tools {

struct index_options {
  std::string config;
  std::string chain_id;
  std::string job;
};

/// An index in Redis, opened for a command that reads or modifies it.
struct opened_index {
  explicit opened_index(const index_options& options);

  config::settings settings;
  redis::connection redis;
  digest chain_id;
  redis::key_set keys;
};

/// Calls `on_signal` from a dedicated thread at the first SIGTERM or SIGINT.
class signal_watcher {
 public:
  explicit signal_watcher(std::function<void()> on_signal);
  signal_watcher(const signal_watcher&) = delete;
  signal_watcher& operator=(const signal_watcher&) = delete;
  ~signal_watcher();

 private:
  cancellation_event shutdown_;
  std::thread thread_;
};

/// Writes to standard output, and throws if that fails, so that a full disk causes a nonzero exit status.
void print(std::string_view text);
void print_events(const model::encoded_events& events);
void flush_output();

}  // namespace windlass::tools
