#include "runtime/client/consumer_metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>

#include "runtime/base/text.hpp"
#include "runtime/client/event_scanner.hpp"

namespace windlass::client {

using prometheus::BuildCounter, prometheus::BuildGauge, prometheus::BuildHistogram;
using prometheus::Counter, prometheus::Gauge, prometheus::Histogram, prometheus::Family;
using seconds = std::chrono::duration<double>;

struct consumer_metrics::families {
  explicit families(const std::string& id) : subscription_id{repair_utf8(id)} {}

  template <class Metric>
  Family<Metric>& register_family(prometheus::detail::Builder<Metric> builder, const std::string& name,
                                  const std::string& help) {
    return builder.Name("parser2_client_" + name).Help(help).Labels({{"sub_id", subscription_id}}).Register(registry);
  }

  std::string subscription_id;
  prometheus::Registry registry;
  Family<Counter>& errors = register_family(BuildCounter(), "handler_errors_total", "Failed handler calls");
  Family<Counter>& matches = register_family(BuildCounter(), "filter_matches_total", "Events that passed the filters");
  Counter& dead_letters =
      register_family(BuildCounter(), "dead_letters_total", "Events stored as dead letters").Add({});
  Counter& consumed = register_family(BuildCounter(), "messages_consumed_total", "Events read").Add({});
  Counter& acknowledged = register_family(BuildCounter(), "messages_acknowledged_total", "Events acknowledged").Add({});
  Family<Gauge>& lock_state =
      register_family(BuildGauge(), "subscription_lock_state", "1 for the role that this client has");
  Gauge& pending =
      register_family(BuildGauge(), "consumer_pending_messages", "Entries read and not yet acknowledged").Add({});
  Family<Histogram>& durations = register_family(BuildHistogram(), "handler_duration_seconds", "Time in the handler");
};

consumer_metrics::consumer_metrics(const std::string& subscription_id)
    : families_{std::make_unique<families>(subscription_id)} {
  set_active(false);
}

consumer_metrics::~consumer_metrics() = default;

void consumer_metrics::on_handler_finished(event_kind kind, steady::duration duration, bool has_failed) {
  auto& kind_totals = get_kind_counts(kind);
  const auto* const bucket =
      std::ranges::find_if(bucket_upper_bounds, [&](milliseconds upper_bound) { return duration <= upper_bound; });
  ++kind_totals.bucket_counts[static_cast<std::size_t>(bucket - bucket_upper_bounds.begin())];
  kind_totals.total_duration += duration;
  kind_totals.error_count += has_failed ? 1 : 0;
}

void consumer_metrics::publish_counts() {
  const auto totals = std::exchange(unpublished_counts_, {});
  families_->consumed.Increment(static_cast<double>(totals.consumed_count));
  families_->acknowledged.Increment(static_cast<double>(totals.acknowledged_count));
  families_->dead_letters.Increment(static_cast<double>(totals.dead_letter_count));
  for (std::size_t kind = 0; kind < totals.kinds.size(); ++kind) {
    const auto& kind_totals = totals.kinds[kind];
    if (kind_totals.match_count == 0 && kind_totals.bucket_counts == kind_counts{}.bucket_counts) continue;
    const prometheus::Labels labels{{"kind", std::string{get_kind_name(static_cast<event_kind>(kind))}}};
    families_->matches.Add(labels).Increment(static_cast<double>(kind_totals.match_count));
    families_->errors.Add(labels).Increment(static_cast<double>(kind_totals.error_count));
    Histogram::BucketBoundaries boundaries;
    for (const seconds upper_bound : bucket_upper_bounds) boundaries.push_back(upper_bound.count());
    families_->durations.Add(labels, boundaries)
        .ObserveMultiple({std::from_range, kind_totals.bucket_counts}, seconds{kind_totals.total_duration}.count());
  }
}

void consumer_metrics::set_pending_count(std::size_t entry_count) {
  families_->pending.Set(static_cast<double>(entry_count));
}

void consumer_metrics::set_active(bool is_active) {
  families_->lock_state.Add({{"role", "active"}}).Set(is_active ? 1 : 0);
  families_->lock_state.Add({{"role", "standby"}}).Set(is_active ? 0 : 1);
}

std::string consumer_metrics::format_text() const {
  return prometheus::TextSerializer{}.Serialize(families_->registry.Collect());
}

}  // namespace windlass::client
