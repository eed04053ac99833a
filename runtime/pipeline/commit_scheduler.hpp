// The Publisher's state machine: decides when to commit, when to poll and trim the stream, and when the epoch is over.
#pragma once

#include <variant>

#include "runtime/model/epoch.hpp"
#include "runtime/pipeline/commit_queue.hpp"
#include "runtime/pipeline/commit_size.hpp"

namespace windlass::pipeline {

class commit_scheduler {
 public:
  struct options {
    model::backpressure_options backpressure;
    bool is_trim_enabled = true;
    milliseconds trim_interval{};
    std::size_t max_commit_bytes = limits::commit_bytes;
  };

  struct send_commit {
    std::shared_ptr<const model::commit> commit;
  };
  /// Grant the commit's credit upstream, and report its checkpoint to the Supervisor.
  struct report_commit {
    std::shared_ptr<const model::commit> commit;
  };
  /// The result goes to `on_backlog_polled`, also after an error.
  struct poll_backlog {
    bool trim = false;
    bool measure_bytes = false;
    std::optional<std::uint64_t> keep_event_count;  ///< Unset without `xtrim.keepEvents`.
  };
  /// Call `on_poll_timer` after `delay`.
  struct schedule_poll {
    milliseconds delay{};
  };
  struct report_backpressure {
    std::optional<model::backlog> backlog;
    model::backpressure_state state = model::backpressure_state::running;
  };
  /// Everything before the end of the input is committed. Success means that the input reached `stop.after`.
  struct end_epoch {
    error_or<> result;
  };

  /// Actions belong to the epoch that `get_epoch` returns.
  using action = std::variant<send_commit, report_commit, poll_backlog, schedule_poll, report_backpressure, end_epoch>;
  using action_list = std::vector<action>;

  commit_scheduler(options settings, steady::time_point now) : options_{settings}, last_trim_time_{now} {}

  /// The stream can be polled from now on. Trimming needs no lease.
  void on_stream_selected() { has_stream_ = true; }
  [[nodiscard]] action_list on_epoch_started(model::epoch_number epoch, const model::recovered_index& index);
  [[nodiscard]] action_list on_epoch_aborted(std::optional<error_kind> cause, steady::time_point now);

  // `unix_ms` becomes the time in the checkpoint of any commit that these functions send.
  [[nodiscard]] action_list on_batch_decoded(model::epoch_number epoch, model::decoded_batch batch,
                                             std::int64_t unix_ms);
  /// No batch from `seq` on will arrive.
  [[nodiscard]] action_list on_input_ended(model::epoch_number epoch, std::uint64_t seq, error_or<> result,
                                           std::int64_t unix_ms);
  [[nodiscard]] action_list on_commit_completed(model::epoch_number epoch, std::shared_ptr<const model::commit> commit,
                                                std::int64_t unix_ms);
  /// `backlog` is empty if the poll failed.
  [[nodiscard]] action_list on_backlog_polled(model::epoch_number epoch, std::optional<model::backlog> backlog,
                                              std::int64_t unix_ms);

  [[nodiscard]] action_list on_poll_timer(steady::time_point now);
  /// Call at least once per second and per `trim_interval`.
  [[nodiscard]] action_list on_tick(steady::time_point now);

  /// 0 between epochs.
  model::epoch_number get_epoch() const { return epoch_ ? epoch_->number : 0; }
  bool is_paused() const { return epoch_ && epoch_->backpressure.get_state() != model::backpressure_state::running; }
  /// The number of events that fit below `backpressure.highWater`.
  std::uint64_t get_event_credit() const;
  std::size_t get_queued_batch_count() const { return epoch_ ? epoch_->queue.get_queued_batch_count() : 0; }

 private:
  static constexpr milliseconds min_poll_interval{2};

  struct epoch_state {
    model::epoch_number number = 0;
    commit_queue queue;
    backpressure_controller backpressure;
    std::uint64_t sent_commit_number = 0;
    std::uint64_t completed_commit_number = 0;

    std::uint64_t get_commits_in_flight() const { return sent_commit_number - completed_commit_number; }
  };

  bool is_current(model::epoch_number epoch) const { return epoch_ && epoch_->number == epoch; }
  action_list schedule_commits(action_list actions, std::int64_t unix_ms);
  action_list start_poll(poll_backlog poll, steady::time_point now);
  model::backpressure_state get_visible_state() const;
  report_backpressure make_report();

  options options_;
  commit_size commit_size_;
  std::optional<epoch_state> epoch_;
  model::backpressure_state reported_state_ = model::backpressure_state::running;

  bool has_stream_ = false;
  std::optional<model::backlog> backlog_;
  std::size_t running_poll_count_ = 0;
  bool is_poll_scheduled_ = false;
  milliseconds poll_interval_ = min_poll_interval;
  steady::time_point last_trim_time_;
};

}  // namespace windlass::pipeline
