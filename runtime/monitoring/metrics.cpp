#include "runtime/monitoring/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>

namespace windlass::monitoring {
namespace {

constexpr std::array bucket_seconds{0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0};

std::string make_full_name(const char* metric) {
  return std::string{"parser2_"} + metric;
}

void increment_counter(prometheus::Counter& counter, std::uint64_t count) {
  counter.Increment(static_cast<double>(count));
}

}  // namespace

struct metrics::state {
  prometheus::Family<prometheus::Counter>& register_counter_family(const char* metric, const char* help) {
    return prometheus::BuildCounter().Name(make_full_name(metric)).Help(help).Register(registry);
  }
  prometheus::Counter& register_counter(const char* metric, const char* help) {
    return register_counter_family(metric, help).Add({});
  }
  prometheus::Histogram& register_histogram(const char* metric, const char* help) {
    return prometheus::BuildHistogram()
        .Name(make_full_name(metric))
        .Help(help)
        .Register(registry)
        .Add({}, std::vector(std::from_range, bucket_seconds));
  }

  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& events =
      register_counter_family("events_published_total", "Events committed to the stream");
  std::array<prometheus::Counter*, model::event_kind_names.size()> events_by_kind{};
  prometheus::Counter& blocks = register_counter("blocks_processed_total", "Blocks committed");
  prometheus::Counter& forks = register_counter("forks_total", "Fork events committed");
  prometheus::Counter& payloads = register_counter(
      "payloads_decoded_total", "Payloads passed to the decoder, excluding those that were filtered out");
  prometheus::Counter& decode_errors = register_counter("decode_errors_total", "Events published with decode_error");
  prometheus::Counter& trimmed =
      register_counter("xtrimmed_entries_total", "Acknowledged entries removed from the stream");
  prometheus::Counter& block_errors = register_counter("block_processing_errors_total",
                                                       "Malformed, incomplete or unlinked blocks received from a node");
  prometheus::Counter& reconnects = register_counter("reconnects_total", "Pipeline restarts after a failure");
  prometheus::Histogram& block_time =
      register_histogram("block_processing_duration_seconds", "Time from reading a block to its commit");
  prometheus::Histogram& commit_time =
      register_histogram("commit_duration_seconds", "Time from sending a commit to its result");
};

metrics::metrics() : state_{std::make_unique<state>()} {
  std::ranges::transform(model::event_kind_names, state_->events_by_kind.begin(),
                         [this](auto kind) { return &state_->events.Add({{"kind", std::string{kind}}}); });
}

metrics::~metrics() = default;

void metrics::on_commit_completed(const model::commit& commit, double commit_seconds, double block_seconds) {
  const auto& counts = commit.counts;
  for (std::size_t kind = 0; kind < counts.published.size(); ++kind)
    increment_counter(*state_->events_by_kind.at(kind), counts.published.at(kind));
  increment_counter(state_->blocks, commit.block_count);
  increment_counter(state_->forks, counts.published[static_cast<std::size_t>(model::event_kind::fork)]);
  increment_counter(state_->payloads, counts.decoded_payload_count);
  increment_counter(state_->decode_errors, counts.decode_error_count);
  state_->commit_time.Observe(commit_seconds);

  const auto block_count = static_cast<double>(commit.block_count);
  std::vector<double> increments(bucket_seconds.size() + 1);
  const auto bucket_index = std::ranges::lower_bound(bucket_seconds, block_seconds) - bucket_seconds.begin();
  increments[static_cast<std::size_t>(bucket_index)] = block_count;
  state_->block_time.ObserveMultiple(increments, block_count * block_seconds);
}

void metrics::on_stream_trimmed(std::uint64_t entry_count) {
  increment_counter(state_->trimmed, entry_count);
}

void metrics::on_epoch_failed(error_kind cause) {
  increment_counter(state_->reconnects, 1);
  if (cause == error_kind::malformed || cause == error_kind::data_missing || cause == error_kind::unlinked_block)
    increment_counter(state_->block_errors, 1);
}

std::string metrics::serialize_metrics(const model::index_report& report) const {
  using type = prometheus::MetricType;
  auto families = state_->registry.Collect();
  const auto add_sample = [&](type kind, const char* metric, const char* help, auto value) {
    prometheus::ClientMetric point;
    point.counter.value = static_cast<double>(value);
    point.gauge.value = point.counter.value;
    families.push_back({make_full_name(metric), help, kind, {point}});
  };
  const auto is_in_phase = [&](model::phase phase) { return report.state == model::get_phase_name(phase); };
  add_sample(type::Gauge, "indexing_lag_seconds", "Age of the last indexed block", report.get_lag_seconds());
  add_sample(type::Gauge, "indexed_block", "The last completely committed block", report.get_indexed_block());
  add_sample(type::Gauge, "head_block", "The node's head block", report.observed_head);
  add_sample(type::Gauge, "stream_length", "Events in the stream", report.backlog ? report.backlog->event_count : 0);
  add_sample(type::Gauge, "worker_pool_queue_depth", "Batches waiting for a decoder", report.queued_batch_count);
  add_sample(type::Gauge, "decoders", "Decoders on all hosts", report.decoder_count);
  add_sample(type::Gauge, "credit_blocks", "Results that the node may still send", report.node_credit);
  add_sample(type::Gauge, "in_flight_bytes", "Bytes read from the node and not yet committed", report.bytes_in_flight);
  add_sample(type::Gauge, "paused", "1 while backpressure pauses commits", is_in_phase(model::phase::paused));
  add_sample(type::Gauge, "standby", "1 while another process is the leader", is_in_phase(model::phase::standby));
  add_sample(type::Counter, "backpressure_pause_seconds_total", "Time for which backpressure paused commits",
             report.paused_seconds);
  add_sample(type::Counter, "abi_cache_hits_total", "ABI lookups that found a compiled ABI in this process's cache",
             report.abi_cache.hit_count);
  add_sample(type::Counter, "abi_cache_misses_total", "ABI lookups for which this process had to compile the ABI",
             report.abi_cache.miss_count);
  return prometheus::TextSerializer{}.Serialize(families);
}

}  // namespace windlass::monitoring
