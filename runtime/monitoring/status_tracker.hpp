// Keeps the indexer's report up to date, and shows changes in the log and in the terminal's status line.
#pragma once

#include "runtime/model/options.hpp"
#include "runtime/model/status.hpp"
#include "runtime/monitoring/rate_meter.hpp"
#include "runtime/monitoring/report.hpp"

namespace windlass::monitoring {

class status_tracker {
 public:
  struct options {
    std::string environment;
    model::backpressure_options thresholds;
    bool is_trim_enabled = true;
    std::optional<std::uint32_t> last_block;
    double progress_seconds = 0;  ///< 0 for no progress lines.
  };
  explicit status_tracker(options settings);

  /// Sets the Supervisor's phase. `indexing` is reported as `paused` under backpressure, and as `no_decoders` while the
  /// pool is empty.
  void set_phase(model::phase phase);
  model::phase get_phase() const { return phase_; }
  void on_commit_completed(const model::checkpoint_record& checkpoint, std::uint64_t event_count,
                           std::uint64_t block_count);
  void on_backpressure_changed(model::backpressure_state state, const std::optional<model::backlog>& backlog);
  void on_decoder_count_changed(std::size_t decoder_count);

  /// Call about four times per second on a terminal, and otherwise once per second.
  void show_progress();
  void log_progress();
  const model::index_report& get_report();

  /// Callers assign the fields that no function above updates.
  model::index_report report;

 private:
  void update_state();
  void log_pause() const;

  options options_;
  model::phase phase_ = model::phase::connecting;
  std::uint32_t first_block_ = 0;
  rate_meter event_rate_;
  rate_meter block_rate_;
  steady::time_point start_time_ = steady::now();
  steady::time_point last_update_time_ = start_time_;
  steady::time_point last_progress_time_ = start_time_;
  std::optional<steady::time_point> pause_start_time_;
  bool is_pause_logged_ = false;
  bool is_finality_pause_logged_ = false;
};

}  // namespace windlass::monitoring
