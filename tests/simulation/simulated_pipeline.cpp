// The decoder pool and the Publisher of a simulated indexer.
#include "runtime/source/abi_resolver.hpp"
#include "tests/simulation/simulated_indexer.hpp"

namespace windlass::test {

void simulated_indexer::add_decoder_host() {
  ++last_host_id_;
  host_catalogs_[last_host_id_] = {};
  send(pool, [this, host = last_host_id_] {
    return coordinator_.on_host_heartbeat(host, 1, host % 2 == 0, environment_.get_time());
  });
}

void simulated_indexer::disconnect_decoder_host() {
  const auto host =
      std::next(host_catalogs_.begin(), get_random_below(environment_.random, host_catalogs_.size()))->first;
  send(pool, [this, host] { return coordinator_.on_host_disconnected(host, environment_.get_time()); });
}

void simulated_indexer::execute(coordinator::evict_host eviction) {
  if (eviction.reassigned_batch_count > 0) environment_.record_coverage("reassigned batch");
  host_catalogs_.erase(eviction.host);
  add_decoder_host();
}

/// The job's result is delivered even if the host has been evicted in the meantime.
void simulated_indexer::execute(coordinator::send_job action) {
  auto& catalogs = host_catalogs_.at(action.host);
  catalogs = action.job.update_catalogs(catalogs, action.host % 2 == 0);
  unordered_tasks_.emplace_back(
      [this, epoch = coordinator_.get_epoch(), host = action.host, batch = std::move(action.job.batch), catalogs] {
        const bool is_last_batch = batch->blocks.back().metadata.position.num == environment_.identity.range.stop_after;
        const bool should_fail = environment_.are_faults_enabled && environment_.draw_one_in(is_last_batch ? 2 : 50);
        auto decodable_batch = *batch;
        if (should_fail) decodable_batch.blocks.pop_back();
        auto result = environment_.decoder.decode_batch(decodable_batch, catalogs, environment_.abi_cache);
        if (should_fail) {
          auto events = *result.events;
          events.failure = {error_kind::decoders_lost, "the last block could not be decoded"};
          result.events = std::make_shared<model::encoded_events>(std::move(events));
        }
        send(pool, [this, epoch, host, result] {
          return coordinator_.on_job_finished(epoch, host, result, environment_.get_time());
        });
      });
}

void simulated_indexer::execute(const coordinator::resolve_abis& request) {
  post(fetch_thread, [this, request, epoch = coordinator_.get_epoch()] {
    send(pool, [this, epoch, result = try_invoke([&] { return fetch_abis(request.missing_abis); })] {
      return coordinator_.on_abis_resolved(epoch, result, environment_.get_time());
    });
  });
}

/// Either node can serve the chain API, so the ABIs can come from a branch that the indexer never reads.
model::resolved_abis simulated_indexer::fetch_abis(const model::missing_abis& missing_abis) {
  const auto& api = environment_.nodes.at(get_random_below(environment_.random, 2));
  const auto head = api.get_head().position;
  const auto first_block = plan_->first_commit.checkpoint.first_block;
  if (head.num < (first_block > 0 ? first_block : plan_->start.published_branch.get_next_block_num()) ||
      (environment_.are_faults_enabled && environment_.draw_one_in(10)))
    throw operation_error{error_kind::chain_api, "the chain API is unavailable or behind"};

  sources::fetch_result fetched{.heads = {head}, .highest_head = head.num};
  if (const auto block = environment_.nodes[0].find_block(head.num);
      block && environment_.bug == injected_bug::api_branch_unchecked)
    fetched.heads = {block->position};
  const bool is_confirmed = head.num <= environment_.identity.range.stop_after.value_or(UINT32_MAX);
  for (const auto account : missing_abis.accounts)
    fetched.abis.push_back({account, api.find_abi(account), is_confirmed});
  for (const auto& abi : fetched.abis)
    if (abi.packed == "" && abi.account != "eosio"_n) environment_.has_fetched_empty_abi = true;
  environment_.record_coverage("ABI fetch");
  return sources::to_resolved_abis(std::move(fetched), environment_.abi_cache);
}

void simulated_indexer::execute(const coordinator::publish_batch& action) {
  send(publisher, [this, epoch = coordinator_.get_epoch(), batch = action.batch] {
    if (batch.encoded->failure) last_failure_ = {epoch, batch.seq + 1};
    return scheduler_.on_batch_decoded(epoch, batch, environment_.get_unix_ms());
  });
}

void simulated_indexer::execute(const coordinator::end_input& end) {
  send_input_ended(coordinator_.get_epoch(), end.seq, std::unexpected{end.error});
}

void simulated_indexer::send_input_ended(model::epoch_number epoch, std::uint64_t seq, const error_or<>& result) {
  send(publisher, [this, epoch, seq, result] {
    if (result && last_failure_ == std::pair{epoch, seq} && epoch == scheduler_.get_epoch()) {
      environment_.record_coverage("end of input after a failure");
      overwriting_success_ = last_failure_;
    }
    return scheduler_.on_input_ended(epoch, seq, result, environment_.get_unix_ms());
  });
}

void simulated_indexer::execute(const scheduler::send_commit& action) {
  post(checkpointer, [this, epoch = scheduler_.get_epoch(), commit = action.commit] {
    if (epoch == election_.get_epoch()) write_commit(commit);
  });
}

void simulated_indexer::execute(const scheduler::report_commit& action) {
  const auto epoch = scheduler_.get_epoch();
  const auto credit = action.commit->released_credit;
  post(reader, [this, epoch, credit] {
    if (connection_ && epoch == reader_epoch_) connection_->apply_credit(credit);
  });
  send(pool, [this, epoch, credit] { return coordinator_.on_credit(epoch, credit, environment_.get_time()); });
  send(supervisor, [this, epoch, action] { return controller_.on_commit_completed(epoch, action.commit->checkpoint); });
}

void simulated_indexer::execute(const scheduler::poll_backlog& options) {
  post(poll_thread, [this, options, epoch = scheduler_.get_epoch()] {
    std::optional backlog = environment_.redis.poll_backlog(options);
    environment_.record_missing_groups();
    if (backlog->reversible_event_count > environment_.backpressure.high_water && !backlog->irreversible_group.empty())
      environment_.record_coverage("reversible tail above highWater");
    if (environment_.bug == injected_bug::holds_ignored) {
      backlog->irreversible_group.clear();
      backlog->catch_up_block = 0;
    }
    if (environment_.bug == injected_bug::backpressure_ignored) backlog->event_count = 0;
    if (poll_restart_count_ != environment_.redis_restart_count) {
      poll_restart_count_ = environment_.redis_restart_count;
      backlog.reset();
      send_failure(epoch, {error_kind::redis_unreachable, "connection reset"});
    }
    send(publisher,
         [this, epoch, backlog] { return scheduler_.on_backlog_polled(epoch, backlog, environment_.get_unix_ms()); });
  });
}

void simulated_indexer::execute(scheduler::schedule_poll) {
  unordered_tasks_.emplace_back([this] { dispatch(scheduler_.on_poll_timer(environment_.get_time())); });
}

void simulated_indexer::execute(const scheduler::end_epoch& end) {
  const bool should_hide_failure =
      environment_.bug == injected_bug::success_hides_failure && overwriting_success_.first == scheduler_.get_epoch();
  if (end.result || should_hide_failure)
    send(supervisor, [this] { return controller_.on_stop_requested({}); });
  else
    send_failure(scheduler_.get_epoch(), end.result.error());
}

}  // namespace windlass::test
