// Blocking I/O for an actor, which stays responsive meanwhile.
#pragma once

#include <caf/actor.hpp>
#include <caf/send.hpp>

#include "messages/actors.hpp"
#include "runtime/base/serial_executor.hpp"

namespace windlass::actors {

class io_thread {
 public:
  /// `owner` must accept `msg::continuation`, and have this object in its state.
  io_thread(caf::abstract_actor* owner, const char* thread_name) : owner_{owner->address()}, executor_{thread_name} {}

  /// Runs `job` on the thread, and then `on_result` in the actor, with the `error_or` of the job's return value.
  template <class Job, class Callback>
  void run(Job job, Callback on_result) {
    executor_.post([this, job = std::move(job), on_result = std::move(on_result)] mutable {
      run_in_actor(
          [on_result = std::move(on_result), result = try_invoke(job)] mutable { on_result(std::move(result)); });
    });
  }

  /// Runs a job that has no result and does not throw.
  void post(std::function<void()> job) { executor_.post(std::move(job)); }

  /// For a job that has intermediate results. Callbacks run in the order of the calls.
  void run_in_actor(std::function<void()> callback) const {
    caf::anon_send(caf::actor_cast<caf::actor>(owner_), msg::continuation{std::move(callback)});
  }

  std::size_t get_queued_job_count() const { return executor_.get_queued_job_count(); }
  bool is_busy() const { return executor_.get_busy_seconds() > 0; }
  bool is_hung() const { return executor_.get_busy_seconds() > hang_threshold_seconds; }

 private:
  static constexpr double hang_threshold_seconds = 1;

  caf::actor_addr owner_;
  serial_executor executor_;
};

}  // namespace windlass::actors
