#include "runtime/pipeline/recovery.hpp"

#include <algorithm>

namespace windlass::pipeline {
namespace {

using model::fork_cause;
using step = model::recovery_plan::step;

class recovery_planner {
 public:
  explicit recovery_planner(const recovery_inputs& inputs)
      : inputs_{inputs}, node_{inputs.node.status}, range_{inputs.identity.range} {}

  model::recovery_plan make_plan() {
    if (inputs_.other_lease_holder)
      return {.action = step::wait, .reason = fmt::format("{} holds the lease", *inputs_.other_lease_holder)};
    const auto result = try_invoke([this] { build_plan(); });
    if (result) return std::move(plan_);
    const bool is_permanent = get_retry_policy(result.error().kind) != retry_policy::any_node;
    return {.action = is_permanent ? step::stop : step::retry_read,
            .reason = result.error().message,
            .failure = result.error()};
  }

 private:
  void build_plan() {
    check_identity(inputs_.identity, inputs_.stored, inputs_.node_chain_id);
    const auto& stored = inputs_.stored;
    get_checkpoint() = stored.checkpoint.value_or(model::checkpoint_record{});
    const auto* lost = inputs_.history.find_lost_index(stored.checkpoint, stored.redis_history_id, inputs_.term);
    if (lost == nullptr && stored.is_stream_deleted()) lost = &*stored.checkpoint;
    if (lost != nullptr) {
      plan_rebuild(*lost);
    } else if (auto published_branch = stored.get_published_branch()) {
      plan_.start.published_branch = std::move(*published_branch);
      if (stored.adoption)
        plan_adoption(*stored.adoption);
      else
        plan_resume();
      check_range();
      compare_with_node();
      if (plan_.start.forced_fork == fork_cause::redis_restart) roll_back_to_irreversible();
    } else {
      plan_new_index();
    }
    check_range();
    get_checkpoint().chain_id = inputs_.node_chain_id;
    get_checkpoint().environment = inputs_.identity.environment;
    get_checkpoint().policy = inputs_.identity.policy.to_canonical_string();
    get_checkpoint().format = inputs_.identity.policy.format;
    get_checkpoint().number_format =
        inputs_.identity.number_format.value_or(stored.live_number_format.value_or(get_checkpoint().number_format));
    get_checkpoint().redis_history_id = stored.redis_history_id;
    get_checkpoint().stream_entry_count = stored.stream_entry_count.value_or(0);
    get_checkpoint().stop_block = range_.stop_after.value_or(0);
  }

  void plan_new_index() {
    const auto first_block = get_configured_start();
    plan_.reason = fmt::format("there is no checkpoint, so indexing starts at block {}", first_block);
    if (get_checkpoint().abandoned_block >= first_block) plan_.start.forced_fork = fork_cause::reset;
    plan_.start.may_skip_first_block =
        range_.from != model::range_options::origin::block && get_checkpoint().abandoned_block < first_block;
    get_checkpoint().index_id = inputs_.new_index_id;
    start_generation(first_block);
  }

  /// Restarts at the first block of the lost index, because the consumers' positions are unknown and starting at the
  /// head would leave a gap.
  void plan_rebuild(const model::checkpoint_record& lost) {
    const auto stored = get_checkpoint();
    auto first_block = lost.first_block > 0 ? lost.first_block : get_configured_start();
    if (stored.generation == lost.generation && stored.first_block > 0)
      first_block = std::min(first_block, stored.first_block);
    get_checkpoint() = {.generation = lost.generation,
                        .number_format = lost.number_format,
                        .index_id = lost.first_block > 0 ? lost.index_id : inputs_.new_index_id,
                        .rebuild_count = std::max(inputs_.history.get_rebuild_count(), stored.rebuild_count) + 1,
                        .commit_count = stored.commit_count,
                        .event_count = stored.event_count,
                        .event_count_before_generation = stored.event_count};
    plan_.reason = fmt::format("Redis has lost the {}, so indexing restarts at block {}",
                               inputs_.stored.is_stream_deleted() ? "stream" : "index", first_block);
    // Without a fork, readers would take these entries as proof that the blocks before them have no events.
    const bool has_later_entries = inputs_.stored.stream_entry_count.value_or(0) > 0 &&
                                   (inputs_.stored.is_stream_deleted() || stored.first_block > first_block);
    record_possible_loss(lost, "Redis has lost the index", has_later_entries);
    start_generation(first_block);
  }

  void start_generation(std::uint32_t first_block) {
    if (range_.stop_after.value_or(first_block) < first_block)
      throw operation_error{error_kind::refused, "stop.after is {}, but the index would start at block {}",
                            *range_.stop_after, first_block};
    plan_.start.published_branch.first_block = first_block;
    plan_.action = step::backfill;
    plan_.first_commit.roll_back_from = 0;
    add_journal_note("generation", fmt::format("generation {} begins at block {} with {}", get_checkpoint().generation,
                                               first_block, inputs_.identity.policy.to_canonical_string()));
  }

  std::uint32_t get_configured_start() const {
    if (range_.from == model::range_options::origin::block) return range_.from_block;
    if (range_.from == model::range_options::origin::first) return std::max(node_.get_first_block(), 1U);
    const auto newest = range_.irreversible_only ? node_.irreversible.num : node_.head.num;
    return std::max({newest - std::min(newest, range_.confirmations), node_.get_first_block(), 1U});
  }

  void plan_adoption(const model::stream_adoption& adoption) {
    get_checkpoint() = adoption.checkpoint;
    plan_.first_commit.roll_back_from = 0;
    plan_.first_commit.reversible_blocks.assign_range(adoption.published_branch.blocks);
    plan_.published_event_ids = adoption.published_event_ids;
    if (adoption.needs_fork) plan_.start.forced_fork = fork_cause::chain;
    plan_.notes.push_back(adoption.note);
  }

  void plan_resume() {
    if (!inputs_.history.proves_no_loss(get_checkpoint(), inputs_.stored.redis_history_id, inputs_.term))
      record_possible_loss(
          get_checkpoint(),
          inputs_.stored.redis_history_id.empty()
              ? "Redis may have lost commits, and its INFO has no master_replid that could rule this out"
              : "Redis may have lost commits in a restart, failover or restore");
    // A fork event rolls back the published chunks, so the snapshot then restarts from its beginning.
    if (get_checkpoint().partial_block && plan_.start.forced_fork == fork_cause::none)
      plan_.start.snapshot_progress = get_checkpoint().snapshot_progress;
    if (const auto policy = inputs_.identity.policy.to_canonical_string(); policy != get_checkpoint().policy)
      record_policy_change(policy);
  }

  void record_policy_change(const std::string& policy) {
    const auto next_block_num = plan_.start.published_branch.get_next_block_num();
    auto reason = fmt::format("from block {} on, the index publishes {} instead of {}", next_block_num, policy,
                              get_checkpoint().policy);
    if (next_block_num > get_checkpoint().first_block)
      reason += fmt::format(
          ". To publish the missing events of earlier blocks, run: windlass backfill --config FILE --from {} --to {} "
          "--job before-{}",
          get_checkpoint().first_block, next_block_num - 1, next_block_num);
    add_journal_note("policy", reason);
  }

  void record_possible_loss(const model::checkpoint_record& checkpoint, std::string_view cause,
                            bool requires_fork = false) {
    plan_.is_loss_possible = true;
    // The checkpoint can be from before `irreversibleOnly` was set.
    const bool needs_fork =
        requires_fork || !range_.irreversible_only || checkpoint.get_block_num() > checkpoint.irreversible;
    if (needs_fork) plan_.start.forced_fork = fork_cause::redis_restart;
    add_journal_note("redis-restart", fmt::format("{}, so {}", cause,
                                                  needs_fork ? "the next commit begins with a fork event"
                                                             : "any lost events are published again"));
  }

  /// A lost fork event can have moved a consumer to another branch anywhere above the last irreversible block.
  void roll_back_to_irreversible() {
    auto& published_branch = plan_.start.published_branch;
    // The next block must link to a stored one, unless it is the index's first.
    const std::size_t min_block_count =
        !published_branch.blocks.empty() && published_branch.blocks.front().num == published_branch.first_block ? 0 : 1;
    while (published_branch.blocks.size() > min_block_count &&
           published_branch.blocks.back().num > published_branch.irreversible)
      published_branch.blocks.pop_back();
    // `rollback_unix_ms` must not decrease, even if this host's clock is behind.
    const auto* const newest_checkpoint = inputs_.history.find_newest();
    get_checkpoint().rollback_unix_ms =
        std::max({inputs_.unix_ms, get_checkpoint().rollback_unix_ms + 1,
                  newest_checkpoint != nullptr ? newest_checkpoint->rollback_unix_ms + 1 : 0});
    get_checkpoint().rollback_block = published_branch.get_next_block_num() - 1;
  }

  void check_range() const {
    const auto& published_branch = plan_.start.published_branch;
    const auto next_block_num = published_branch.get_next_block_num();
    if (node_.traces.end == 0 && node_.head.num <= node_.deltas.begin && node_.deltas.end > 0)
      return;  // The node has no block yet.
    // Only the first block of an index can be a state snapshot, which has no traces.
    const auto first_available = published_branch.blocks.empty()
                                     ? node_.get_first_block()
                                     : std::max(node_.get_first_block(), node_.traces.begin);
    if (node_.traces.end == 0 || node_.deltas.end == 0 || next_block_num < first_available)
      throw operation_error{error_kind::node_lacks_range,
                            "the index needs block {} and later{}, but the node has {}. Use a node that has them, {}",
                            next_block_num,
                            plan_.is_loss_possible ? " to republish the events that Redis may have lost" : "",
                            node_.describe_ranges(),
                            model::reset_advice};
  }

  void compare_with_node() {
    const auto& published_branch = plan_.start.published_branch;
    plan_.action = step::resume;
    plan_.reason = published_branch.blocks.empty()
                       ? fmt::format("resuming within the state snapshot at block {}", published_branch.first_block)
                       : fmt::format("resuming after block {}", published_branch.blocks.back().num);
    const auto& tip =
        published_branch.blocks.empty() ? published_branch.partial_block.value() : published_branch.blocks.back();
    if (node_.head.num < tip.num) throw_node_behind(tip);
    if (!needs_first_result(published_branch, range_, node_)) return;

    const auto first_result = inputs_.node.first_result.value_or(model::result_header{});
    if (first_result.block && first_result.block->num == tip.num + 1 && first_result.previous == tip) return;
    if (first_result.block && !first_result.previous && tip.num < node_.get_first_block())
      throw operation_error{
          error_kind::node_lacks_range,
          "the node's history begins directly after the published block {}, so its branch cannot be verified. "
          "It has {}",
          tip.num, node_.describe_ranges()};
    if (!first_result.block || first_result.block->num > tip.num ||
        published_branch.find_block_id(first_result.block->num) == nullptr ||
        published_branch.is_published(*first_result.block))
      throw operation_error{error_kind::node_behind, "the node did not report its id for the published block {}",
                            tip.num};
    find_common_ancestor(*first_result.block, first_result.previous);
  }

  [[noreturn]] void throw_node_behind(const model::block_position& tip) const {
    // On one chain, a block that is final and below the checkpoint is also older than it.
    if (const auto slot = plan_.first_commit.checkpoint.block_slot; slot && inputs_.node.irreversible_slot > slot)
      throw operation_error{error_kind::no_common_anchor,
                            "the node's irreversible block {} was produced after the published block {}, so the chain "
                            "has been recreated. Point ship.url at a node of the indexed chain, {}",
                            node_.irreversible.num, tip.num, model::reset_advice};
    throw operation_error{error_kind::node_behind,
                          "the node's head is block {}, so it cannot report its id for the published block {}{}",
                          node_.head.num, tip.num,
                          node_.head.num < plan_.start.published_branch.irreversible
                              ? ". If it is not catching up because the chain was recreated, run 'windlass reset'"
                              : ""};
  }

  /// The node restarts at the lowest published block that differs from its own, and reports the parent of its own
  /// block.
  void find_common_ancestor(const model::block_position& divergent_block,
                            const std::optional<model::block_position>& parent) {
    auto& published_branch = plan_.start.published_branch;
    auto ancestor_num = divergent_block.num - 1;
    bool has_ancestor =
        divergent_block.num == published_branch.first_block ||
        (parent && published_branch.find_block_id(ancestor_num) != nullptr && published_branch.is_published(*parent));
    // An adopted stream has no id for a block without events, so the nearest block that the node accepted is used
    // instead. An adoption also resumes from the common ancestor, because the initial ABIs are those of that block.
    const auto comparable_blocks = published_branch.get_comparable_blocks(node_);
    const bool uses_nearest_stored_block = has_ancestor ? inputs_.stored.adoption.has_value()
                                                        : published_branch.find_block_id(ancestor_num) == nullptr &&
                                                              !comparable_blocks.empty() &&
                                                              comparable_blocks.front().num < ancestor_num;
    if (uses_nearest_stored_block) {
      while (published_branch.blocks.back().num >= divergent_block.num) published_branch.blocks.pop_back();
      published_branch.partial_block.reset();
      ancestor_num = published_branch.blocks.back().num;
      if (plan_.start.forced_fork == fork_cause::none) plan_.start.forced_fork = fork_cause::chain;
      has_ancestor = true;
    }
    if (!has_ancestor || divergent_block.num <= published_branch.irreversible)
      throw operation_error{
          error_kind::no_common_anchor,
          "the node's block {} differs from the published block, and there is no common ancestor among the "
          "reversible blocks, as after a test chain is recreated. Point ship.url at a node of the indexed chain, {}",
          divergent_block.num, model::reset_advice};
    plan_.action = step::find_common_anchor;
    plan_.reason =
        fmt::format("the node has a different block {}, so consumers must roll back all blocks after block {}",
                    divergent_block.num, ancestor_num);
  }

  model::checkpoint_record& get_checkpoint() { return plan_.first_commit.checkpoint; }
  void add_journal_note(std::string kind, std::string reason) {
    plan_.notes.push_back({std::move(kind), std::move(reason)});
  }

  const recovery_inputs& inputs_;
  const model::node_status& node_;
  const model::range_options& range_;
  model::recovery_plan plan_;
};

}  // namespace

bool needs_first_result(const model::branch& published_branch, const model::range_options& range,
                        const model::node_status& node) {
  if (published_branch.blocks.empty()) return false;
  const auto& tip = published_branch.blocks.back();
  const auto& newest = range.irreversible_only ? node.irreversible : node.head;
  return newest.num >= tip.num && node.head != tip && node.irreversible != tip &&
         tip.num + 1 >= node.get_first_block() && tip.num < range.stop_after.value_or(UINT32_MAX);
}

bool needs_irreversible_slot(const model::branch& published_branch, const model::node_status& node) {
  return !published_branch.blocks.empty() && node.head.num < published_branch.blocks.back().num &&
         node.irreversible.num <= published_branch.irreversible &&
         node.irreversible.num >= std::max(node.get_first_block(), 1U);
}

model::recovery_plan plan_recovery(const recovery_inputs& inputs) {
  return recovery_planner{inputs}.make_plan();
}

}  // namespace windlass::pipeline
