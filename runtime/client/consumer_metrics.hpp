// The client metrics. Their names are the same as in parser2.
#pragma once

#include <windlass/client.hpp>

#include <array>
#include <utility>

#include "runtime/base/time.hpp"

namespace windlass::client {

/// Counts events without locking, on the consumer's thread. Other threads see the counts after `publish_counts`.
class consumer_metrics {
 public:
  explicit consumer_metrics(const std::string& subscription_id);
  consumer_metrics(const consumer_metrics&) = delete;
  consumer_metrics& operator=(const consumer_metrics&) = delete;
  ~consumer_metrics();

  void on_event_consumed(std::size_t event_count = 1) { unpublished_counts_.consumed_count += event_count; }
  void on_event_matched(event_kind kind) { ++get_kind_counts(kind).match_count; }
  void on_handler_finished(event_kind kind, steady::duration duration, bool has_failed);
  void on_events_acknowledged(std::size_t event_count) { unpublished_counts_.acknowledged_count += event_count; }
  void on_dead_letter_stored() { ++unpublished_counts_.dead_letter_count; }
  void publish_counts();

  void set_pending_count(std::size_t entry_count);
  void set_active(bool is_active);
  std::string format_text() const;

 private:
  static constexpr std::array<milliseconds, 7> bucket_upper_bounds{
      milliseconds{1},   milliseconds{5},   milliseconds{10},  milliseconds{50},
      milliseconds{100}, milliseconds{500}, milliseconds{1000}};
  struct kind_counts {
    std::size_t match_count = 0;
    std::size_t error_count = 0;
    std::array<std::size_t, bucket_upper_bounds.size() + 1> bucket_counts{};
    steady::duration total_duration{};
  };
  struct counts {
    std::size_t consumed_count = 0;
    std::size_t acknowledged_count = 0;
    std::size_t dead_letter_count = 0;
    std::array<kind_counts, static_cast<std::size_t>(event_kind::unknown) + 1> kinds{};
  };
  struct families;

  kind_counts& get_kind_counts(event_kind kind) { return unpublished_counts_.kinds[std::to_underlying(kind)]; }

  counts unpublished_counts_;
  std::unique_ptr<families> families_;
};

}  // namespace windlass::client
