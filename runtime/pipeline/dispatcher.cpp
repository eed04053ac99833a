#include "runtime/pipeline/dispatcher.hpp"

#include "runtime/base/limits.hpp"

namespace windlass::pipeline {

std::optional<std::uint64_t> dispatcher::remove_host(host_id host) {
  std::optional<std::uint64_t> failed_seq;
  if (const auto removed = hosts_.extract(host)) {
    for (const auto seq : removed.mapped().batches) {
      queued_batches_.insert(seq);
      const auto loss_count = ++loss_counts_[seq];
      if (loss_count >= limits::batch_attempts) failed_seq = seq;
    }
  }
  return failed_seq;
}

std::vector<dispatcher::host_id> dispatcher::find_timed_out_hosts(steady::time_point now) const {
  std::vector<host_id> timed_out_hosts;
  for (const auto& [id, host] : hosts_)
    if (!host.batches.empty() && now - host.last_progress_time > progress_timeout) timed_out_hosts.push_back(id);
  return timed_out_hosts;
}

void dispatcher::begin_epoch() {
  for (auto& [id, host] : hosts_) host.batches.clear();
  queued_batches_.clear();
  on_batches_committed(UINT64_MAX);
}

std::optional<dispatcher::assignment> dispatcher::assign_next_batch(steady::time_point now) {
  if (queued_batches_.empty()) return std::nullopt;
  // The output can be many times larger than the input, so it has its own limit. A batch that precedes an already
  // decoded batch is exempt, because that batch cannot be committed without it.
  const auto seq = *queued_batches_.begin();
  if (output_bytes_ >= limits::encoded_event_bytes && seq > output_sizes_.rbegin()->first) return std::nullopt;

  // Each decoder gets two batches: one in progress and one in transit.
  constexpr double full_load = 2;
  std::optional<assignment> selected;
  double min_load = full_load;
  for (const auto& [id, host] : hosts_) {
    const double load = host.decoder_count == 0
                            ? full_load
                            : static_cast<double>(host.batches.size()) / static_cast<double>(host.decoder_count);
    if (load >= min_load) continue;
    min_load = load;
    selected = {id, seq};
  }
  if (!selected) return std::nullopt;
  auto& host = hosts_[selected->host];
  if (host.batches.empty()) host.last_progress_time = now;
  host.batches.insert(queued_batches_.extract(seq));
  return selected;
}

bool dispatcher::on_batch_returned(host_id host, std::uint64_t seq, steady::time_point now) {
  const auto found = hosts_.find(host);
  if (found == hosts_.end() || found->second.batches.erase(seq) == 0) return false;
  found->second.last_progress_time = now;
  return true;
}

void dispatcher::on_batch_decoded(std::uint64_t seq, std::size_t bytes) {
  output_sizes_[seq] = bytes;
  output_bytes_ += bytes;
}

void dispatcher::on_batches_committed(std::uint64_t batch_count) {
  loss_counts_.erase(loss_counts_.begin(), loss_counts_.lower_bound(batch_count));
  while (!output_sizes_.empty() && output_sizes_.begin()->first < batch_count) {
    output_bytes_ -= output_sizes_.begin()->second;
    output_sizes_.erase(output_sizes_.begin());
  }
}

std::size_t dispatcher::get_decoder_count() const {
  std::size_t total = 0;
  for (const auto& [id, host] : hosts_) total += host.decoder_count;
  return total;
}

}  // namespace windlass::pipeline
