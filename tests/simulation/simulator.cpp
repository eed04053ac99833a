#include "tests/simulation/simulator.hpp"

#include <ranges>

#include "tests/simulation/simulated_consumer.hpp"
#include "tests/simulation/simulated_indexer.hpp"
#include "tests/simulation/simulated_network.hpp"

namespace windlass::test {
namespace {

constexpr std::size_t fault_step_count = 4000;
constexpr std::size_t max_convergence_step_count = 300'000;
constexpr std::int64_t lease_ttl_step_count = 3000;
constexpr std::size_t steps_per_consumer_step = 30;
constexpr std::size_t max_events_per_block = 16;

class simulator {
 public:
  explicit simulator(environment shared_environment, std::uint64_t seed)
      : environment_{std::move(shared_environment)},
        network_{environment_,
                 {.seed = seed,
                  .first_block = draw_one_in(2) ? 1U : 500U,
                  .finality_lag = 3 + get_random_below(environment_.random, 8)}} {
    choose_settings();
    network_.extend_chain(1 + get_random_below(environment_.random, 10));
    chain_.copy_to_model(environment_.nodes[1]);
    for (auto& indexer : indexers_) indexer.emplace(environment_);
    consumers_.resize(get_random_below(environment_.random, 5));
    for (auto& consumer : consumers_) replace_consumer(consumer);
  }

  void run() {
    const auto fault_interval = 10 + get_random_below(environment_.random, 100);
    for (std::size_t step = 0; step < fault_step_count; ++step) {
      if (draw_one_in(fault_interval)) inject_fault();
      run_step(indexers_.at(draw_one_in(3) ? 1 : 0));
      run_consumer_step();
    }
    run_until_converged();
    consumer_model new_consumer;
    for (const auto& entry : redis_.stream.entries)
      for (const auto& event : entry->events) new_consumer.apply_event(event);
    check_events(new_consumer, "the stream");
    // Without fork events, the entries that Redis lost are published again as duplicates.
    if (!has_lost_writes_ || !range_.irreversible_only) check_events(consumer_, "the consumer");
  }

 private:
  using indexer_slot = std::optional<simulated_indexer>;

  bool draw_one_in(std::size_t count) { return environment_.draw_one_in(count); }

  void choose_settings() {
    using origin = model::range_options::origin;
    auto& random = environment_.random;
    range_.from = std::array{origin::first, origin::first, origin::block, origin::head}.at(get_random_below(random, 4));
    range_.from_block = chain_.get_first_block() + 1 + get_random_below(random, 5);
    range_.irreversible_only = draw_one_in(6);
    range_.confirmations = !range_.irreversible_only && draw_one_in(5) ? 1 + get_random_below(random, 3) : 0;
    if (range_.from != origin::head && draw_one_in(4))
      range_.stop_after = range_.from_block + get_random_below(random, 40);
    environment_.backpressure.high_water = 10 + get_random_below(random, 200);
    environment_.backpressure.low_water = get_random_below(random, environment_.backpressure.high_water);
    if (draw_one_in(2))
      environment_.backpressure.keep_event_count = get_random_below(random, environment_.backpressure.low_water + 1);
    environment_.identity.policy = environment_.decoder.settings.policy;
    environment_.commands_per_race = 4 + get_random_below(random, 60);
    redis_.reports_run_id = !draw_one_in(8);
    redis_.reports_entry_count = environment_.bug != injected_bug::undetected_deletion;
  }

  // Faults.

  void inject_fault() {
    auto& indexer = indexers_.at(get_random_below(environment_.random, 2));
    switch (get_random_below(environment_.random, 22)) {
      case 0:
      case 1:
        if (network_.try_fork_chain() && draw_one_in(4)) indexers_[0]->hide_forks();
        return;
      case 2: return chain_.copy_to_model(environment_.nodes[1]);
      case 3: return indexer->fail_epoch(draw_one_in(2) ? error_kind::node_stalled : error_kind::redis_unreachable);
      case 4:
        // Only a running process can remember an index that Redis has lost completely.
        if (!is_rebuild_pending_) restart_indexer(indexer);
        return;
      case 5:
        // A backup taken at the previous leader's last commit contains no evidence of the next leader.
        if (draw_one_in(2)) back_up_redis();
        return expire_lease();
      case 6: return indexer->disconnect_decoder_host();
      case 7: return back_up_redis();
      case 8: return restore_backup();
      case 9:
        if (draw_one_in(2)) restart_redis(redis_);
        return;
      case 10:
        if (draw_one_in(4)) lose_index();
        return;
      case 11: return indexer->set_nodes_reachable(!draw_one_in(3));
      default: return network_.extend_chain(1 + get_random_below(environment_.random, 2));
    }
  }

  void restart_indexer(indexer_slot& indexer) {
    environment_.record_coverage("process restart");
    indexer.emplace(environment_);
  }

  /// Expiry is by absolute time, so the lease in an older backup has expired too.
  void expire_lease() {
    redis_.lease_holder.reset();
    if (backup_) backup_->lease_holder.reset();
  }

  void back_up_redis() {
    if (redis_.checkpoint && !is_rebuild_pending_) backup_ = redis_;
  }

  void restore_backup() {
    if (!backup_ || draw_one_in(2)) return;
    const auto& stream = backup_->stream;
    if (stream.entries.size() < redis_.stream.entries.size()) environment_.record_coverage("lost commits");
    if (stream.delivered_count < stream.entries.size()) environment_.record_coverage("backup with unread entries");
    has_lost_writes_ = true;
    restart_redis(*backup_);
    // A server whose clock is behind continues from the last id of the backup, and so can reuse the lost ids.
    if (draw_one_in(3)) redis_.clock_lag_ms = draw_one_in(2) ? INT32_MAX : get_random_below(environment_.random, 20000);
  }

  void restart_redis(simulated_redis content) {
    content.run_id = redis_.run_id + (environment_.bug == injected_bug::undetected_restart ? 0 : 1);
    redis_ = std::move(content);
    // An operator deletes the groups of the expired consumers again.
    std::erase_if(redis_.stream.groups,
                  [this](const auto& group) { return !environment_.subscriptions.contains(group.first); });
    environment_.record_missing_groups();
    ++environment_.redis_restart_count;
    for (const auto& exec : environment_.pending_execs) exec->is_replied = true;
    environment_.pending_execs.clear();
  }

  /// Deletes the stream, or flushes all keys.
  void lose_index() {
    if (!redis_.checkpoint || is_rebuild_pending_) return;
    const auto has_seen_index = [this](const indexer_slot& indexer) {
      return indexer->has_seen_index(*redis_.checkpoint);
    };
    // With `stop.after`, the process that remembers the index could be about to exit.
    if (draw_one_in(2) && std::ranges::any_of(indexers_, has_seen_index) && !range_.irreversible_only &&
        !range_.stop_after) {
      environment_.record_coverage("flush");
      redis_ = {.reports_run_id = redis_.reports_run_id,
                .reports_entry_count = redis_.reports_entry_count,
                .run_id = redis_.run_id};
    } else if (!redis_.stream.entries.empty()) {
      environment_.record_coverage("deleted stream");
      redis_.stream = {};
    } else {
      return;
    }
    redis_.clock_lag_ms = 0;  // New entry ids must exceed those in the fork list, which outlives the stream.
    lost_rebuild_count_ = redis_.checkpoint ? redis_.checkpoint->rebuild_count : 0;
    has_lost_writes_ = true;
    is_rebuild_pending_ = true;
    backup_.reset();
  }

  // Normal operation.

  void run_step(indexer_slot& indexer) {
    ++environment_.step_count;
    indexer->run_step();
    if (const auto& result = indexer->get_exit_result()) {
      if (!*result) fail_simulation("an indexer exited: {}", result->error().message);
      if (highest_committed_block_num_ < range_.stop_after.value_or(UINT32_MAX))
        fail_simulation("an indexer exited with success at block {}", highest_committed_block_num_);
      environment_.record_coverage("completed range");
      restart_indexer(indexer);
    }
    if (!environment_.pending_execs.empty() && draw_one_in(6)) advance_exec();
    if (draw_one_in(25)) consume_entries(get_random_below(environment_.random, 60));
    if (draw_one_in(20)) expire_keys();
  }

  void replace_consumer(std::unique_ptr<simulated_consumer>& consumer) {
    consumer = std::make_unique<simulated_consumer>(environment_, [this] { run_other_clients(); });
  }

  void run_consumer_step() {
    const auto index = get_random_below(environment_.random, steps_per_consumer_step);
    if (index >= consumers_.size()) return;
    consumers_[index]->run_step();
    if (consumers_[index]->has_expired()) replace_consumer(consumers_[index]);
  }

  /// Changes Redis between two commands of a consumer.
  void run_other_clients() {
    if (draw_one_in(2)) {
      consume_entries(SIZE_MAX);
      redis_.trim_stream(environment_.backpressure.keep_event_count);
      environment_.record_missing_groups();
    }
    if (draw_one_in(4)) inject_fault();
    const auto step_count = get_random_below(environment_.random, 60);
    for (std::size_t step = 0; step < step_count; ++step) run_step(indexers_.at(step % 2));
  }

  void expire_keys() {
    const auto is_running = [this](const std::string& holder) {
      return std::ranges::contains(indexers_, holder,
                                   [](const indexer_slot& indexer) { return indexer->get_holder(); });
    };
    // The lease of a process that has exited expires early, to leave more steps for its successor.
    if (redis_.lease_holder && (!is_running(*redis_.lease_holder) ||
                                environment_.step_count - environment_.lease_renewal_step > lease_ttl_step_count))
      expire_lease();
    if (draw_one_in(10)) redis_.standby.reset();
  }

  /// Delivers an EXEC to Redis, or its reply to the sender.
  void advance_exec() {
    auto& execs = environment_.pending_execs;
    const auto position = execs.begin() + get_random_below(environment_.random, execs.size());
    auto& exec = **position;
    if (exec.is_abandoned && !draw_one_in(30))
      return;  // An abandoned EXEC should often arrive after the next epoch starts.
    if (!exec.has_executed) return execute_commit(exec);
    if (exec.is_abandoned && *exec.has_executed) environment_.record_coverage("lost reply");
    exec.is_replied = true;
    execs.erase(position);
  }

  void execute_commit(pending_exec& exec) {
    const auto& commit = *exec.commit;
    exec.has_executed = environment_.bug == injected_bug::no_guard || redis_.check_guard(commit, exec.fence);
    if (!*exec.has_executed) return environment_.record_coverage(exec.is_abandoned ? "late EXEC" : "fenced leader");
    if (!redis_.check_entry_count(commit)) environment_.record_coverage("commit to a deleted stream");
    redis_.append_events(commit, environment_.get_unix_ms());
    if (!exec.is_abandoned || environment_.bug != injected_bug::separate_checkpoint)
      redis_.write_checkpoint(commit, environment_.bug);
    first_committed_block_num_ = std::min(first_committed_block_num_, commit.checkpoint.first_block);
    highest_committed_block_num_ = std::max(highest_committed_block_num_, commit.checkpoint.get_block_num());
    if (commit.checkpoint.rebuild_count > lost_rebuild_count_ &&
        commit.checkpoint.first_block == first_committed_block_num_)
      is_rebuild_pending_ = false;
    // Until the rebuild, entries follow a gap, so `consumer_` could take a fork among them for a spurious one.
    if (is_rebuild_pending_ && !redis_.stream.entries.empty())
      last_consumed_serial_ = redis_.stream.entries.back()->serial;
    // The guarantee covers a backup from before a rebuild only while some process keeps running.
    if (backup_ && commit.checkpoint.rebuild_count > backup_->checkpoint->rebuild_count) backup_.reset();
    if (commit.checkpoint.partial_block) environment_.record_coverage("commit within a state snapshot");
    const auto event_count = redis_.stream.count_events_from(redis_.stream.removed_count);
    if (!environment_.has_had_hold && event_count > environment_.backpressure.high_water + max_events_per_block)
      fail_simulation("the backlog of {} events exceeds highWater", event_count);
  }

  /// The consumer without a cursor ignores the entries that a restored group delivers again.
  void consume_entries(std::size_t max_count) {
    auto& stream = redis_.stream;
    for (; max_count > 0 && stream.delivered_count < stream.entries.size(); --max_count) {
      const auto& entry = *stream.entries[stream.delivered_count];
      ++stream.delivered_count;
      if (entry.serial <= last_consumed_serial_) continue;
      last_consumed_serial_ = entry.serial;
      for (const auto& event : entry.events) consumer_.apply_event(event);
      if (entry.events.front().is_fork) environment_.record_coverage("fork event");
    }
  }

  // Checks.

  /// Without further faults, the index must catch up as long as one indexer can reach a node.
  void run_until_converged() {
    environment_.are_faults_enabled = false;
    network_.extend_chain(std::max(network_.get_highest_block_num(), range_.stop_after.value_or(0)) -
                          chain_.get_head().position.num + 15);
    chain_.copy_to_model(environment_.nodes[1]);
    // A pending rebuild needs the process that remembers the index.
    const auto isolated_indexer = is_rebuild_pending_ ? indexers_.size() : get_random_below(environment_.random, 6);
    for (std::size_t i = 0; i < indexers_.size(); ++i) indexers_[i]->set_nodes_reachable(i != isolated_indexer);
    for (std::size_t step = 0;; ++step) {
      const bool is_index_current = has_converged();
      const auto lagging_consumer = is_index_current
                                        ? std::ranges::find_if_not(consumers_, &simulated_consumer::has_converged)
                                        : consumers_.end();
      if (is_index_current && lagging_consumer == consumers_.end()) break;
      if (step == max_convergence_step_count)
        fail_simulation("{} did not catch up: the index is at block {}, and the chain is at block {}",
                        is_index_current ? (*lagging_consumer)->describe_state() : "the index",
                        redis_.checkpoint ? redis_.checkpoint->get_block_num() : 0, chain_.get_head().position.num);
      run_step(indexers_.at(step % 2));
      run_consumer_step();
    }
    consume_entries(SIZE_MAX);
    if (consumers_.empty()) return;
    if (range_.irreversible_only) environment_.record_coverage("cursors with irreversibleOnly");
    if (redis_.checkpoint->format == model::stream_format::msgpack)
      environment_.record_coverage("cursors with msgpack");
  }

  bool has_converged() const {
    if (is_rebuild_pending_ || !redis_.checkpoint) return false;
    if (range_.stop_after) return redis_.checkpoint->get_block_num() == *range_.stop_after;
    const auto last_block_num = range_.irreversible_only ? environment_.blocks.last_irreversible.num
                                                         : chain_.get_head().position.num - range_.confirmations;
    return redis_.checkpoint->block == chain_.get_block(last_block_num)->position;
  }

  /// `actual` must contain exactly the events of the checkpoint's branch, from the first block that was ever committed.
  void check_events(consumer_model actual, std::string_view subject) {
    std::vector<std::string> expected;
    for (const auto* block = find_index_tip(environment_);
         block != nullptr && block->position.num >= first_committed_block_num_; block = block->parent)
      expected.insert_range(expected.begin(), block->events);
    // Only the id is compared if the event has `abi_guessed`, or is undecoded because a fetch returned no ABI.
    const auto is_guessed = [this](const event_summary& event) {
      return event.is_abi_guessed || (environment_.has_fetched_empty_abi && event.text.contains(" error"));
    };
    for (auto [event, expected_text] : std::views::zip(actual.retained_events, expected))
      if (is_guessed(event) && get_event_key(event.text) == get_event_key(expected_text)) event.text = expected_text;
    if (const auto difference = actual.describe_mismatch(expected); !difference.empty())
      fail_simulation("{}: {}", subject, difference);
  }

  environment environment_;
  model::range_options& range_ = environment_.identity.range;
  simulated_redis& redis_ = environment_.redis;

  simulated_network network_;
  const chain& chain_ = network_.get_chain();

  std::array<indexer_slot, 2> indexers_;
  std::optional<simulated_redis> backup_;
  bool has_lost_writes_ = false;
  bool is_rebuild_pending_ = false;
  std::uint32_t lost_rebuild_count_ = 0;
  std::uint32_t first_committed_block_num_ = UINT32_MAX;
  std::uint32_t highest_committed_block_num_ = 0;
  consumer_model consumer_;
  std::uint64_t last_consumed_serial_ = 0;
  std::vector<std::unique_ptr<simulated_consumer>> consumers_;
};

}  // namespace

error_or<> run_simulation(std::uint64_t seed, injected_bug bug, coverage_counts& coverage) {
  const auto make_decoder = [](model::stream_format format) {
    return decoder::batch_decoder{{.chain_id = chain{}.id, .handshake = get_handshake(), .policy = {.format = format}}};
  };
  static const auto json_decoder = make_decoder(model::stream_format::json);
  static const auto msgpack_decoder = make_decoder(model::stream_format::msgpack);
  const auto& decoder = seed % 4 == 0 ? msgpack_decoder : json_decoder;
  static abi::abi_cache abi_cache;
  return try_invoke([&] {
    simulator{
        {.random = random_engine{seed}, .bug = bug, .coverage = coverage, .decoder = decoder, .abi_cache = abi_cache},
        seed}
        .run();
  });
}

}  // namespace windlass::test
