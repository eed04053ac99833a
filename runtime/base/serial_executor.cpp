#include "runtime/base/serial_executor.hpp"

#include <pthread.h>

namespace windlass {

serial_executor::serial_executor(const char* thread_name)
    : thread_{[this](const std::stop_token& stop_token) { run_jobs(stop_token); }} {
  pthread_setname_np(thread_.native_handle(), thread_name);
}

void serial_executor::post(std::function<void()> job) {
  {
    const std::lock_guard lock{mutex_};
    jobs_.push_back(std::move(job));
  }
  job_posted_.notify_one();
}

std::size_t serial_executor::get_queued_job_count() const {
  const std::lock_guard lock{mutex_};
  return jobs_.size();
}

double serial_executor::get_busy_seconds() const {
  const std::lock_guard lock{mutex_};
  return job_start_time_ ? get_seconds_between(*job_start_time_, steady::now()) : 0;
}

void serial_executor::run_jobs(const std::stop_token& stop_token) {
  for (;;) {
    std::unique_lock lock{mutex_};
    job_start_time_.reset();
    job_posted_.wait(lock, stop_token, [this] { return !jobs_.empty(); });
    if (stop_token.stop_requested()) return;
    const auto job = std::move(jobs_.front());
    jobs_.pop_front();
    job_start_time_ = steady::now();
    lock.unlock();
    job();
  }
}

}  // namespace windlass
