#include "runtime/pipeline/backpressure_controller.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace windlass::pipeline {
namespace {

constexpr double usable_memory_fraction = 0.9;

}  // namespace

backpressure_controller::backpressure_controller(const model::backpressure_options& options,
                                                 std::uint64_t published_event_count)
    : options_{options},
      state_{options.is_enabled ? model::backpressure_state::awaiting_first_poll : model::backpressure_state::running},
      admitted_{static_cast<std::int64_t>(published_event_count)},
      tail_start_{admitted_.event_count} {}

void backpressure_controller::on_backlog_polled(const model::backlog& backlog) {
  const bool is_new_hold = last_backlog_.irreversible_group.empty() && !backlog.irreversible_group.empty();
  last_backlog_ = backlog;
  tail_start_ = static_cast<std::int64_t>(backlog.published_event_count) -
                static_cast<std::int64_t>(backlog.event_count - backlog.retained_event_count);
  if (!options_.is_enabled) return;
  if (state_ == model::backpressure_state::awaiting_first_poll) {
    admitted_.bytes = std::max(backlog.bytes.value_or(0), backlog.retained_bytes) - backlog.retained_bytes;
    samples_ = {{tail_start_, 0}, admitted_};
    state_ = model::backpressure_state::running;
  }
  while (samples_.size() > 1 && samples_[1].event_count <= tail_start_) samples_.pop_front();
  // Entries left pending may never be acknowledged, so they count towards the upper thresholds only. So do kept
  // entries, which can exceed `keep_event_count` by part of an entry.
  const bool is_current = std::cmp_equal(backlog.published_event_count, admitted_.event_count);
  const bool is_drained =
      is_below_resume_thresholds() || (is_current && (backlog.is_only_pending || backlog.is_keep_limited));
  const bool has_capacity = get_limited_event_count() < options_.high_water && get_backlog_bytes() < options_.max_bytes;
  const bool is_memory_pause = state_ == model::backpressure_state::memory_limit_reached;
  if (is_current && backlog.is_keep_limited && backlog.trimmed_entry_count == 0 && (is_memory_pause || !has_capacity))
    keep_limit_ = std::min(keep_limit_, get_tail_event_count()) / 2;
  // After these, `try_admit_block` checks the limits again.
  const bool is_limit_relaxed =
      is_new_hold || (is_catching_up() && state_ == model::backpressure_state::event_limit_reached);
  if ((is_drained && has_capacity) || is_memory_pause || is_limit_relaxed) state_ = model::backpressure_state::running;
}

void backpressure_controller::set_finality(std::uint32_t irreversible, std::uint64_t final_event_count) {
  irreversible_ = irreversible;
  final_event_count_ = final_event_count;
}

bool backpressure_controller::try_admit_block(std::uint64_t event_count, std::uint64_t bytes) {
  if (options_.is_enabled && state_ == model::backpressure_state::running && get_backlog_event_count() > 0) {
    if (get_limited_event_count() >= options_.high_water)
      state_ = model::backpressure_state::event_limit_reached;
    else if (get_backlog_bytes() >= options_.max_bytes)
      state_ = model::backpressure_state::byte_limit_reached;
    else if (get_tail_event_count() > 0 && exceeds_memory_limit(bytes, usable_memory_fraction))
      state_ = model::backpressure_state::memory_limit_reached;
  }
  if (state_ != model::backpressure_state::running) return false;
  keep_limit_ = options_.keep_event_count;
  admitted_ = {admitted_.event_count + static_cast<std::int64_t>(event_count), admitted_.bytes + bytes};
  if (!options_.is_enabled || event_count == 0) return true;

  // Samples are far enough apart to bound their number, and close enough to interpolate the bytes between them.
  const bool is_near_previous_sample =
      samples_.size() > 2 && admitted_.bytes - samples_[samples_.size() - 2].bytes < options_.max_bytes / 4096;
  if (is_near_previous_sample) samples_.pop_back();
  samples_.push_back(admitted_);
  return true;
}

bool backpressure_controller::needs_trim() const {
  if (!options_.is_enabled) return false;
  return state_ != model::backpressure_state::running || get_limited_event_count() > options_.low_water ||
         get_backlog_bytes() > options_.max_bytes / 2 || exceeds_memory_limit(0, usable_memory_fraction / 2);
}

std::uint64_t backpressure_controller::get_keep_event_count() const {
  const auto counts = std::views::iota(std::int64_t{1}, static_cast<std::int64_t>(keep_limit_) + 1);
  const auto first_excessive = std::ranges::partition_point(counts, [this](std::int64_t event_count) {
    return estimate_bytes_after(admitted_.event_count - event_count) <= options_.max_bytes / 2;
  });
  return static_cast<std::uint64_t>(first_excessive - counts.begin());
}

std::uint64_t backpressure_controller::get_exempt_event_count() const {
  if (is_catching_up()) return get_backlog_event_count();
  if (last_backlog_.irreversible_group.empty()) return 0;
  return model::count_reversible_events(get_backlog_event_count(), static_cast<std::uint64_t>(admitted_.event_count),
                                        final_event_count_);
}

bool backpressure_controller::is_below_resume_thresholds() const {
  const auto exempt_count = std::min(get_exempt_event_count(), get_tail_event_count());
  const auto exempt_bytes = estimate_bytes_after(admitted_.event_count - static_cast<std::int64_t>(exempt_count));
  return get_tail_event_count() - exempt_count <= options_.low_water &&
         estimate_bytes_after(tail_start_) <= options_.max_bytes / 2 + exempt_bytes;
}

std::uint64_t backpressure_controller::estimate_bytes_after(std::int64_t event_count) const {
  const auto next_sample = std::ranges::upper_bound(samples_, event_count, {}, &sample::event_count);
  if (next_sample == samples_.end()) return 0;
  if (next_sample == samples_.begin()) return admitted_.bytes - next_sample->bytes;
  const auto previous_sample = next_sample - 1;
  const double fraction = static_cast<double>(next_sample->event_count - event_count) /
                          static_cast<double>(next_sample->event_count - previous_sample->event_count);
  return admitted_.bytes - next_sample->bytes +
         static_cast<std::uint64_t>(fraction * static_cast<double>(next_sample->bytes - previous_sample->bytes));
}

bool backpressure_controller::exceeds_memory_limit(std::uint64_t additional_bytes, double fraction) const {
  if (last_backlog_.max_memory_bytes == 0) return false;
  // During a transaction Redis stores each entry twice, plus the allocator's overhead.
  const auto required_bytes =
      last_backlog_.used_memory_bytes +
      3 * (estimate_bytes_after(static_cast<std::int64_t>(last_backlog_.published_event_count)) + additional_bytes);
  return static_cast<double>(required_bytes) > fraction * static_cast<double>(last_backlog_.max_memory_bytes);
}

}  // namespace windlass::pipeline
