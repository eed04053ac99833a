// Assigns batches to hosts. A host receives more batches as it finishes them, so a faster host decodes more.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "runtime/base/time.hpp"

namespace windlass::pipeline {

class dispatcher {
 public:
  using host_id = std::uint64_t;
  struct assignment {
    host_id host = 0;
    std::uint64_t seq = 0;
  };

  /// Applies to a host that is connected but no longer finishes batches. A crashed host is detected sooner, when
  /// its connection closes or times out.
  static constexpr milliseconds progress_timeout{30'000};

  void set_decoder_count(host_id host, std::size_t decoder_count) { hosts_[host].decoder_count = decoder_count; }
  /// Requeues the batches of `host`. Returns a batch that has now been lost `limits::batch_attempts` times, if any.
  std::optional<std::uint64_t> remove_host(host_id host);
  std::vector<host_id> find_timed_out_hosts(steady::time_point now) const;

  /// Discards every batch.
  void begin_epoch();
  /// Queues a new batch, or one that was returned because ABIs were missing.
  void add_batch(std::uint64_t seq) { queued_batches_.insert(seq); }
  std::optional<assignment> assign_next_batch(steady::time_point now);
  /// Returns false if batch `seq` is no longer assigned to `host`, in which case the result must be discarded.
  bool on_batch_returned(host_id host, std::uint64_t seq, steady::time_point now);
  void on_batch_decoded(std::uint64_t seq, std::size_t bytes);
  void on_batches_committed(std::uint64_t batch_count);

  std::size_t get_decoder_count() const;
  std::size_t get_queued_batch_count() const { return queued_batches_.size(); }
  std::size_t get_assigned_batch_count(host_id host) const { return hosts_.at(host).batches.size(); }

 private:
  struct host_state {
    std::size_t decoder_count = 0;
    std::set<std::uint64_t> batches;
    steady::time_point last_progress_time;
  };

  std::map<host_id, host_state> hosts_;
  std::set<std::uint64_t> queued_batches_;
  std::map<std::uint64_t, std::size_t> loss_counts_;
  std::map<std::uint64_t, std::size_t> output_sizes_;  // The output size of each uncommitted batch.
  std::size_t output_bytes_ = 0;
};

}  // namespace windlass::pipeline
