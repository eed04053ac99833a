#include "runtime/pipeline/decode_coordinator.hpp"

#include "runtime/base/assert.hpp"

namespace windlass::pipeline {

void decode_coordinator::on_epoch_started(model::epoch_number epoch, const model::recovered_index& index,
                                          model::decoder_settings settings) {
  dispatcher_.begin_epoch();
  epoch_ = epoch_state{.number = epoch,
                       .settings = std::move(settings),
                       .fetched = {index.fetched_abis, index.plan->start.published_branch.blocks, can_fetch_abis_}};
}

void decode_coordinator::on_epoch_aborted() {
  dispatcher_.begin_epoch();
  epoch_.reset();
}

auto decode_coordinator::on_batch_read(model::epoch_number epoch, std::shared_ptr<const model::batch> batch,
                                       steady::time_point now) -> action_list {
  if (!is_current(epoch)) return {};
  const auto seq = batch->seq;
  auto fetched = epoch_->fetched.on_batch(*batch, now);
  epoch_->batches[seq] = {.batch = std::move(batch), .read_time = now, .fetched = std::move(fetched)};
  dispatcher_.add_batch(seq);
  return dispatch_batches({}, now);
}

auto decode_coordinator::on_job_finished(model::epoch_number epoch, host_id host, model::decode_job_result result,
                                         steady::time_point now) -> action_list {
  if (!is_current(epoch) || !epoch_->batches.contains(result.seq)) return {};
  auto& pending = epoch_->batches.at(result.seq);
  if (result.missing_abis.empty() && !result.events->is_consistent(pending.batch->blocks.size()))
    return dispatch_batches(remove_host(host, eviction_cause::invalid_result), now);
  if (!dispatcher_.on_batch_returned(host, result.seq, now)) return {};
  if (result.missing_abis.empty()) return dispatch_batches({finish_batch(result)}, now);

  pending.missing_abis = std::move(result.missing_abis);
  epoch_->batches_awaiting_abis.push_back(result.seq);
  action_list actions;
  // Only one request runs at a time, so that an account which several batches need is fetched once.
  if (epoch_->batches_awaiting_abis.size() == 1) actions.emplace_back(make_abi_request());
  return dispatch_batches(std::move(actions), now);
}

auto decode_coordinator::on_abis_resolved(model::epoch_number epoch, const error_or<model::resolved_abis>& result,
                                          steady::time_point now) -> action_list {
  if (!is_current(epoch)) return {};
  WINDLASS_ASSERT(!epoch_->batches_awaiting_abis.empty());
  const auto seq = epoch_->batches_awaiting_abis.front();
  epoch_->batches_awaiting_abis.pop_front();
  action_list actions;
  if (result) {
    auto& pending = epoch_->batches.at(seq);
    // If fewer ABIs are missing than before, those of earlier attempts are already compiled. Otherwise they accumulate,
    // which bounds the number of attempts.
    if (pending.missing_abis.hashes.size() < pending.min_missing_hash_count) {
      pending.min_missing_hash_count = pending.missing_abis.hashes.size();
      pending.abis.clear();
    }
    pending.abis.append_range(result->stored);
    pending.abis.append_range(result->fetched.blobs);
    pending.fetched.append(epoch_->fetched.on_fetch(seq, result->fetched, result->api_heads, now));
    dispatcher_.add_batch(seq);
  } else {
    actions.emplace_back(end_input{.seq = seq, .error = result.error()});
  }
  if (!epoch_->batches_awaiting_abis.empty()) actions.emplace_back(make_abi_request());
  return dispatch_batches(std::move(actions), now);
}

auto decode_coordinator::on_credit(model::epoch_number epoch, model::credit total, steady::time_point now)
    -> action_list {
  if (!is_current(epoch)) return {};
  dispatcher_.on_batches_committed(total.batch_count);
  epoch_->fetched.on_commit(total.batch_count);
  return dispatch_batches({}, now);
}

auto decode_coordinator::on_host_heartbeat(host_id host, std::size_t decoder_count, bool is_local,
                                           steady::time_point now) -> action_list {
  is_host_local_[host] = is_local;
  dispatcher_.set_decoder_count(host, std::min<std::size_t>(decoder_count, limits::decoders_per_host));
  return dispatch_batches({}, now);
}

auto decode_coordinator::on_host_disconnected(host_id host, steady::time_point now) -> action_list {
  return dispatch_batches(remove_host(host, eviction_cause::disconnected), now);
}

auto decode_coordinator::on_tick(steady::time_point now) -> action_list {
  action_list actions;
  for (const auto host : dispatcher_.find_timed_out_hosts(now))
    actions.append_range(remove_host(host, eviction_cause::timed_out));
  actions = dispatch_batches(std::move(actions), now);
  actions.emplace_back(make_report());
  return actions;
}

auto decode_coordinator::dispatch_batches(action_list actions, steady::time_point now) -> action_list {
  while (const auto next = dispatcher_.assign_next_batch(now))
    actions.emplace_back(send_job{.host = next->host, .job = make_job(next->host, next->seq)});
  if (reported_decoder_count_ != dispatcher_.get_decoder_count()) actions.emplace_back(make_report());
  return actions;
}

model::decode_job decode_coordinator::make_job(host_id host, std::uint64_t seq) {
  const auto& pending = epoch_->batches.at(seq);
  const bool is_first_job = !epoch_->sent_catalogs.contains(host);
  auto& sent = epoch_->sent_catalogs[host];
  // A local host reads the catalog from the batch, and needs no copy.
  const model::abi_catalogs catalogs{.observed = is_host_local_.at(host) ? model::abi_catalog{} : pending.batch->abis,
                                     .fetched = epoch_->fetched.get_catalog(seq)};
  model::decode_job job{.batch = pending.batch,
                        .observed = {.is_complete = catalogs.observed.is_complete,
                                     .edits = catalogs.observed.get_edits_since(sent.observed)},
                        .fetched = {.edits = catalogs.fetched.get_edits_since(sent.fetched)},
                        .abis = pending.abis};
  sent = catalogs;
  if (is_first_job) job.settings = epoch_->settings;
  // A new ABI is sent before its first use. A host's first catalog and a state snapshot have too many for that.
  if (is_first_job || pending.batch->blocks.front().metadata.chunk) return job;
  for (const auto& edit : job.observed.edits)
    if (auto abi = edit.abi ? abi_cache_.find(edit.abi->hash) : nullptr) job.abis.push_back(std::move(abi));
  return job;
}

auto decode_coordinator::make_abi_request() const -> resolve_abis {
  const auto seq = epoch_->batches_awaiting_abis.front();
  const auto& pending = epoch_->batches.at(seq);
  resolve_abis request{.missing_abis = pending.missing_abis,
                       .block_num = pending.batch->blocks.back().metadata.position.num};
  const auto& fetched = epoch_->fetched.get_catalog(seq);
  std::erase_if(request.missing_abis.accounts, [&](name account) { return fetched.find(account) != nullptr; });
  return request;
}

auto decode_coordinator::finish_batch(const model::decode_job_result& result) -> publish_batch {
  auto pending = std::move(epoch_->batches.extract(result.seq).mapped());
  model::decoded_batch decoded{.seq = result.seq,
                               .input_bytes = pending.batch->bytes,
                               .abi_versions = pending.batch->abi_versions,
                               .fetched = std::move(pending.fetched),
                               .encoded = result.events,
                               .read_time = pending.read_time};
  for (const auto& block : pending.batch->blocks) decoded.blocks.push_back(block.metadata);
  dispatcher_.on_batch_decoded(result.seq, result.events->payloads.size());
  return {std::move(decoded)};
}

auto decode_coordinator::remove_host(host_id host, eviction_cause cause) -> action_list {
  if (is_host_local_.erase(host) == 0) return {};
  if (epoch_) epoch_->sent_catalogs.erase(host);
  action_list actions{
      evict_host{.host = host, .cause = cause, .reassigned_batch_count = dispatcher_.get_assigned_batch_count(host)}};
  if (const auto seq = dispatcher_.remove_host(host))
    actions.emplace_back(end_input{
        .seq = *seq,
        .error = {error_kind::decoders_lost, "one batch was lost with {} decoder hosts", limits::batch_attempts}});
  return actions;
}

auto decode_coordinator::make_report() -> report_pool_size {
  reported_decoder_count_ = dispatcher_.get_decoder_count();
  return {.decoder_count = reported_decoder_count_, .queued_batch_count = dispatcher_.get_queued_batch_count()};
}

}  // namespace windlass::pipeline
