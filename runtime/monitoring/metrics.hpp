// Prometheus metrics, under parser2's names. Safe to share between threads.
#pragma once

#include "runtime/model/commit.hpp"
#include "runtime/model/status.hpp"
#include "runtime/monitoring/report.hpp"

namespace windlass::monitoring {

class metrics {
 public:
  metrics();
  metrics(const metrics&) = delete;
  metrics& operator=(const metrics&) = delete;
  ~metrics();

  /// `commit_seconds` is the duration of the Redis transaction, and `block_seconds` the time since the blocks were
  /// read.
  void on_commit_completed(const model::commit& commit, double commit_seconds, double block_seconds);
  void on_stream_trimmed(std::uint64_t entry_count);
  void on_epoch_failed(error_kind cause);

  std::string serialize_metrics(const model::index_report& report) const;

 private:
  struct state;
  std::unique_ptr<state> state_;
};

}  // namespace windlass::monitoring
