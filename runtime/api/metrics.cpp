#include "runtime/api/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <array>
#include <utility>

namespace windlass::api {

using prometheus::Counter, prometheus::Family, prometheus::Gauge;

struct metrics::families {
  Family<Counter>& add_counter(const std::string& name, const std::string& help) {
    return prometheus::BuildCounter().Name("windlass_api_" + name).Help(help).Register(registry);
  }
  Family<Gauge>& add_gauge(const std::string& name, const std::string& help) {
    return prometheus::BuildGauge().Name("windlass_api_" + name).Help(help).Register(registry);
  }
  Gauge& get_connection_count(connection_state state) { return *connection_counts.at(std::to_underlying(state)); }

  prometheus::Registry registry;
  Family<Gauge>& connections = add_gauge("connections", "Open connections");
  std::array<Gauge*, 4> connection_counts{
      &connections.Add({{"state", "handshake"}}), &connections.Add({{"state", "starting"}}),
      &connections.Add({{"state", "streaming"}}), &connections.Add({{"state", "closing"}})};
  Counter& accepted = add_counter("connections_accepted_total", "Connections whose subscribe was accepted").Add({});
  Family<Counter>& rejected = add_counter("connections_rejected_total", "Connections that were not accepted");
  Family<Counter>& errors = add_counter("errors_total", "Accepted connections that ended with an error");
  Counter& events = add_counter("events_sent_total", "Events sent").Add({});
  Counter& bytes = add_counter("bytes_sent_total", "Bytes of the batches sent").Add({});
  Counter& batches = add_counter("batches_sent_total", "Batches sent, including empty ones").Add({});
  Gauge& cached_bytes = add_gauge("cached_bytes", "Memory of the pages that clients share").Add({});
  Gauge& direct_readers = add_gauge("direct_readers", "Clients that read from Redis instead of the cache").Add({});
  Gauge& redis_reachable = add_gauge("redis_reachable", "1 if Redis responds").Add({});
};

metrics::connection_gauge::connection_gauge(metrics& owner) : owner_{owner} {
  owner_.families_->get_connection_count(state_).Increment();
}

metrics::connection_gauge::~connection_gauge() {
  owner_.families_->get_connection_count(state_).Decrement();
}

void metrics::connection_gauge::set_state(connection_state state) {
  if (state == state_) return;
  owner_.families_->get_connection_count(std::exchange(state_, state)).Decrement();
  owner_.families_->get_connection_count(state).Increment();
}

metrics::metrics() : families_{std::make_unique<families>()} {}

metrics::~metrics() = default;

void metrics::on_connection_accepted() {
  families_->accepted.Increment();
}

void metrics::on_connection_rejected(std::string_view code) {
  families_->rejected.Add({{"code", std::string{code}}}).Increment();
}

void metrics::on_connection_failed(std::string_view code) {
  families_->errors.Add({{"code", std::string{code}}}).Increment();
}

void metrics::on_batch_sent(std::size_t event_count, std::size_t byte_count) {
  families_->events.Increment(static_cast<double>(event_count));
  families_->bytes.Increment(static_cast<double>(byte_count));
  families_->batches.Increment();
}

std::string metrics::format_text(const sampled_values& values) {
  families_->cached_bytes.Set(static_cast<double>(values.cached_bytes));
  families_->direct_readers.Set(static_cast<double>(values.direct_reader_count));
  families_->redis_reachable.Set(values.is_redis_reachable ? 1 : 0);
  return prometheus::TextSerializer{}.Serialize(families_->registry.Collect());
}

}  // namespace windlass::api
