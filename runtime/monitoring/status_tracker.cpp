#include "runtime/monitoring/status_tracker.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "runtime/base/log.hpp"

namespace windlass::monitoring {
namespace {

constexpr log::channel logger{"supervisor"};
// A slow consumer causes many short pauses per minute, so only longer pauses are logged.
constexpr double min_logged_pause_seconds = 0.5;

}  // namespace

status_tracker::status_tracker(options settings)
    : report{.environment = settings.environment, .thresholds = settings.thresholds}, options_{std::move(settings)} {
  update_state();
}

void status_tracker::set_phase(model::phase phase) {
  phase_ = phase;
  update_state();
}

void status_tracker::on_commit_completed(const model::checkpoint_record& checkpoint, std::uint64_t event_count,
                                         std::uint64_t block_count) {
  if (first_block_ == 0) first_block_ = checkpoint.range_first_block;
  event_rate_.add_count(event_count);
  block_rate_.add_count(block_count);
  report.checkpoint = checkpoint;
  report.observed_head = std::max(report.observed_head, checkpoint.node_head);
  report.error.reset();
}

void status_tracker::on_backpressure_changed(model::backpressure_state state,
                                             const std::optional<model::backlog>& backlog) {
  report.backpressure = state;
  report.backlog = backlog;
  update_state();
}

void status_tracker::on_decoder_count_changed(std::size_t decoder_count) {
  report.decoder_count = decoder_count;
  update_state();
}

void status_tracker::update_state() {
  const auto now = steady::now();
  if (pause_start_time_) report.paused_seconds += get_seconds_between(last_update_time_, now);
  last_update_time_ = now;

  auto visible_phase = phase_;
  if (phase_ == model::phase::indexing && report.decoder_count == 0) visible_phase = model::phase::no_decoders;
  if (phase_ == model::phase::indexing && report.backpressure != model::backpressure_state::running &&
      report.backpressure != model::backpressure_state::awaiting_first_poll)
    visible_phase = model::phase::paused;
  if (visible_phase == model::phase::no_decoders && report.state != model::get_phase_name(visible_phase))
    logger.warn(
        "decoder_pool_empty",
        "the pool is empty, so indexing is waiting for a decoder: run 'windlass decoder --join' or 'windlass scale'");
  report.state = model::get_phase_name(visible_phase);

  if (visible_phase == model::phase::paused) {
    pause_start_time_ = pause_start_time_.value_or(now);
    // The reversible tail can become the cause during a pause, when a consumer has caught up.
    const bool is_finality_pause = !describe_finality_pause(report).empty();
    if (get_seconds_between(*pause_start_time_, now) > min_logged_pause_seconds &&
        (!is_pause_logged_ || (is_finality_pause && !is_finality_pause_logged_))) {
      is_pause_logged_ = true;
      is_finality_pause_logged_ = is_finality_pause;
      log_pause();
    }
  } else if (pause_start_time_) {
    if (is_pause_logged_ && visible_phase == model::phase::indexing)
      logger.info("backpressure_resumed", "resuming after a pause of {:.1f} s",
                  get_seconds_between(*pause_start_time_, now));
    pause_start_time_.reset();
    is_pause_logged_ = false;
  }
}

void status_tracker::log_pause() const {
  const auto backlog = report.backlog.value_or(model::backlog{});
  const auto cause = report.backpressure == model::backpressure_state::event_limit_reached
                         ? fmt::format("the stream contains {} events", backlog.event_count)
                     : report.backpressure == model::backpressure_state::byte_limit_reached
                         ? "the stream has reached backpressure.maxBytes"
                         : "Redis is close to its maxmemory";
  const auto blocker = !options_.is_trim_enabled ? "xtrim is disabled, so another process must trim it"
                       : backlog.slowest_group.empty()
                           ? "no subscription reads it"
                           : fmt::format("the subscription {} has not acknowledged entry {}", backlog.slowest_group,
                                         backlog.oldest_needed_entry_id);
  const auto finality_notice = describe_finality_pause(report);
  logger.warn({"backpressure_paused", model::get_limit_name(report.backpressure)}, "paused: {}{}", cause,
              finality_notice.empty() ? ", and " + blocker : ": " + finality_notice);
}

const model::index_report& status_tracker::get_report() {
  update_state();
  report.events_per_second = event_rate_.get_rate_per_second();
  report.blocks_per_second = block_rate_.get_rate_per_second();
  report.running_seconds = get_seconds_between(start_time_, last_update_time_);
  return report;
}

void status_tracker::show_progress() {
  get_report();
  if (winsize terminal{}; ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) == 0)
    log::show_status_line(
        format_progress_bar(report, first_block_, options_.last_block, terminal.ws_col > 0 ? terminal.ws_col : 80));
  if (options_.progress_seconds > 0 &&
      get_seconds_between(last_progress_time_, last_update_time_) >= options_.progress_seconds)
    log_progress();
}

void status_tracker::log_progress() {
  logger.info("progress", "{}", format_progress_line(get_report(), options_.last_block));
  last_progress_time_ = last_update_time_;
}

}  // namespace windlass::monitoring
