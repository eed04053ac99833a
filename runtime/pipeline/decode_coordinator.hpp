// The decoder pool's state machine: assigns batches to hosts, and requests the ABIs that a decoder is missing.
#pragma once

#include <deque>
#include <variant>

#include "runtime/abi/abi_cache.hpp"
#include "runtime/model/decode_job.hpp"
#include "runtime/model/epoch.hpp"
#include "runtime/pipeline/dispatcher.hpp"
#include "runtime/pipeline/fetched_abi_tracker.hpp"

namespace windlass::pipeline {

class decode_coordinator {
 public:
  using host_id = dispatcher::host_id;
  enum class eviction_cause : std::uint8_t { disconnected, timed_out, invalid_result };

  /// The result goes to `on_job_finished`.
  struct send_job {
    host_id host = 0;
    model::decode_job job;
  };
  /// The result goes to `on_abis_resolved`. `block_num` is the last block of the batch.
  struct resolve_abis {
    model::missing_abis missing_abis;
    std::uint32_t block_num = 0;
  };
  struct publish_batch {
    model::decoded_batch batch;
  };
  /// Batch `seq` cannot be decoded, so the epoch ends once the batches before it are committed.
  struct end_input {
    std::uint64_t seq = 0;
    operation_error error;
  };
  struct evict_host {
    host_id host = 0;
    eviction_cause cause = eviction_cause::disconnected;
    std::size_t reassigned_batch_count = 0;
  };
  struct report_pool_size {
    std::size_t decoder_count = 0;
    std::size_t queued_batch_count = 0;
  };

  /// Actions belong to the epoch that `get_epoch` returns.
  using action = std::variant<send_job, resolve_abis, publish_batch, end_input, evict_host, report_pool_size>;
  using action_list = std::vector<action>;

  decode_coordinator(abi::abi_cache& abi_cache, bool can_fetch_abis)
      : abi_cache_{abi_cache}, can_fetch_abis_{can_fetch_abis} {}

  void on_epoch_started(model::epoch_number epoch, const model::recovered_index& index,
                        model::decoder_settings settings);
  void on_epoch_aborted();
  [[nodiscard]] action_list on_batch_read(model::epoch_number epoch, std::shared_ptr<const model::batch> batch,
                                          steady::time_point now);
  [[nodiscard]] action_list on_job_finished(model::epoch_number epoch, host_id host, model::decode_job_result result,
                                            steady::time_point now);
  [[nodiscard]] action_list on_abis_resolved(model::epoch_number epoch, const error_or<model::resolved_abis>& result,
                                             steady::time_point now);
  [[nodiscard]] action_list on_credit(model::epoch_number epoch, model::credit total, steady::time_point now);

  /// Adds the host, or updates its size. A local host is in the indexer's process.
  [[nodiscard]] action_list on_host_heartbeat(host_id host, std::size_t decoder_count, bool is_local,
                                              steady::time_point now);
  [[nodiscard]] action_list on_host_disconnected(host_id host, steady::time_point now);
  [[nodiscard]] action_list on_tick(steady::time_point now);

  /// 0 between epochs.
  model::epoch_number get_epoch() const { return epoch_ ? epoch_->number : 0; }
  std::size_t get_decoder_count() const { return dispatcher_.get_decoder_count(); }
  std::size_t get_pending_batch_count() const { return epoch_ ? epoch_->batches.size() : 0; }
  bool is_resolving_abis() const { return epoch_ && !epoch_->batches_awaiting_abis.empty(); }

 private:
  struct pending_batch {
    std::shared_ptr<const model::batch> batch;
    steady::time_point read_time;
    /// The ABIs that a decoder was missing. They are sent with each later attempt.
    std::vector<model::abi_blob_ptr> abis;
    model::fetched_abis fetched;
    model::missing_abis missing_abis;
    std::size_t min_missing_hash_count = SIZE_MAX;
  };

  struct epoch_state {
    model::epoch_number number = 0;
    model::decoder_settings settings;
    fetched_abi_tracker fetched;
    std::map<std::uint64_t, pending_batch> batches;
    std::deque<std::uint64_t> batches_awaiting_abis;
    std::map<host_id, model::abi_catalogs> sent_catalogs;
  };

  bool is_current(model::epoch_number epoch) const { return epoch_ && epoch_->number == epoch; }
  action_list dispatch_batches(action_list actions, steady::time_point now);
  model::decode_job make_job(host_id host, std::uint64_t seq);
  resolve_abis make_abi_request() const;
  publish_batch finish_batch(const model::decode_job_result& result);
  action_list remove_host(host_id host, eviction_cause cause);
  report_pool_size make_report();

  abi::abi_cache& abi_cache_;
  bool can_fetch_abis_;
  dispatcher dispatcher_;
  std::map<host_id, bool> is_host_local_;
  std::size_t reported_decoder_count_ = 0;
  std::optional<epoch_state> epoch_;
};

}  // namespace windlass::pipeline
