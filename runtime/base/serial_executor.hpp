// A thread that runs jobs in order. Actors use one for blocking I/O, so that they remain responsive.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "runtime/base/time.hpp"

namespace windlass {

class serial_executor {
 public:
  explicit serial_executor(const char* thread_name);
  serial_executor(const serial_executor&) = delete;
  serial_executor& operator=(const serial_executor&) = delete;
  /// Waits for the running job, and discards the queued jobs.
  ~serial_executor() = default;

  /// `job` must not throw.
  void post(std::function<void()> job);
  std::size_t get_queued_job_count() const;
  /// Returns the elapsed time of the running job, or 0 if no job is running.
  double get_busy_seconds() const;

 private:
  void run_jobs(const std::stop_token& stop_token);

  mutable std::mutex mutex_;
  std::condition_variable_any job_posted_;
  std::deque<std::function<void()>> jobs_;
  std::optional<steady::time_point> job_start_time_;
  std::jthread thread_;  ///< Declared last, so that it is joined before the other members are destroyed.
};

}  // namespace windlass
