#define CAF_SUITE recovery
#include "runtime/pipeline/recovery.hpp"

#include "tests/unit/pipeline/scenario.hpp"

using namespace windlass;
using namespace windlass::test;
using inputs = pipeline::recovery_inputs;
using origin = model::range_options::origin;

namespace {

/// The index has blocks 10 to 20, and its last irreversible block is 15. The node is at block 30 of the same branch.
inputs make_inputs() {
  inputs base{.new_index_id = "new"};
  base.stored = {.redis_history_id = "redis",
                 .checkpoint = {{.policy = base.identity.policy.to_canonical_string(),
                                 .redis_history_id = "redis",
                                 .index_id = "old",
                                 .first_block = 10,
                                 .block = make_position(20),
                                 .irreversible = 15,
                                 .commit_count = 7,
                                 .stream_entry_count = 50,
                                 .block_slot = 1000}},
                 .stream_entry_count = 50};
  for (std::uint32_t block_num = 15; block_num <= 20; ++block_num)
    base.stored.blocks.push_back(make_position(block_num));
  base.node = {
      .status = {.head = make_position(30), .irreversible = make_position(17), .traces = {5, 31}, .deltas = {5, 31}},
      .first_result = {{.block = make_position(21), .previous = make_position(20)}}};
  return base;
}

std::string describe_plan(const model::recovery_plan& plan) {
  std::string text{get_step_name(plan.action)};
  if (plan.failure) return fmt::format("{} {}", text, get_error_code(plan.failure->kind));
  if (plan.action != model::recovery_plan::step::wait)
    text += fmt::format(" at {}", plan.start.published_branch.get_next_block_num());
  text += std::array{"", " fork:chain", " fork:redis-restart", " fork:reset"}.at(
      std::to_underlying(plan.start.forced_fork));
  for (const auto& note : plan.notes) text += " note:" + note.kind;
  return text;
}

struct planner_case {
  std::string_view name;
  void (*modify)(inputs&);
  std::string_view expected_plan;
};

void check_plans(std::initializer_list<planner_case> table) {
  for (const auto& row : table) {
    auto modified = make_inputs();
    row.modify(modified);
    CAF_CHECK_EQUAL(fmt::format("{}: {}", row.name, describe_plan(pipeline::plan_recovery(modified))),
                    fmt::format("{}: {}", row.name, row.expected_plan));
  }
}

}  // namespace

CAF_TEST(a new index starts at the configured block) {
  check_plans({
      {"head", [](inputs& in) { in.stored = {}; }, "backfill at 30 note:generation"},
      {"head with confirmations",
       [](inputs& in) {
         in.stored = {};
         in.identity.range.confirmations = 3;
       },
       "backfill at 27 note:generation"},
      {"head with irreversibleOnly",
       [](inputs& in) {
         in.stored = {};
         in.identity.range.irreversible_only = true;
       },
       "backfill at 17 note:generation"},
      {"first",
       [](inputs& in) {
         in.stored = {};
         in.identity.range.from = origin::first;
       },
       "backfill at 5 note:generation"},
      {"a pruned block",
       [](inputs& in) {
         in.stored = {};
         in.identity.range = {.from = origin::block, .from_block = 4};
       },
       "stop node-lacks-range"},
      {"after stop.after",
       [](inputs& in) {
         in.stored = {};
         in.identity.range.stop_after = 29;
       },
       "stop refused"},
      {"after a reset", [](inputs& in) { in.stored = {.checkpoint = {{.generation = 2, .abandoned_block = 30}}}; },
       "backfill at 30 fork:reset note:generation"},
  });
}

CAF_TEST(the checkpoint is compared with the node) {
  check_plans({
      {"the same branch", [](auto&) {}, "resume at 21"},
      {"another leader", [](inputs& in) { in.other_lease_holder = "other"; }, "wait"},
      {"a reversible block differs",
       [](inputs& in) { in.node.first_result = {.block = make_position(18, 'b'), .previous = make_position(17)}; },
       "find-common-anchor at 21"},
      {"an irreversible block differs",
       [](inputs& in) { in.node.first_result = {.block = make_position(15, 'b'), .previous = make_position(14, 'b')}; },
       "stop no-common-anchor"},
      {"the node sent no block", [](inputs& in) { in.node.first_result.reset(); }, "retry-read node-behind"},
      {"the node is behind", [](inputs& in) { in.node.status.head = make_position(19); }, "retry-read node-behind"},
      {"the chain was recreated",
       [](inputs& in) {
         in.node.status.head = make_position(12, 'b');
         in.node.irreversible_slot = 1001;
       },
       "stop no-common-anchor"},
      {"the node has pruned the next block", [](inputs& in) { in.node.status.traces.begin = 22; },
       "stop node-lacks-range"},
  });
}

CAF_TEST(a loss in Redis is assumed unless it is disproved) {
  check_plans({
      {"a restart", [](inputs& in) { in.stored.redis_history_id = "restarted"; },
       "resume at 16 fork:redis-restart note:redis-restart"},
      {"no history id", [](inputs& in) { in.stored.redis_history_id = in.stored.checkpoint->redis_history_id = ""; },
       "resume at 16 fork:redis-restart note:redis-restart"},
      {"a restart with the last commit of this term",
       [](inputs& in) {
         in.history.on_commit_sent(*in.stored.checkpoint, in.term);
         in.stored.redis_history_id = "restarted";
       },
       "resume at 21"},
      {"fewer commits than this process has seen",
       [](inputs& in) {
         in.history.on_commit_completed(*in.stored.checkpoint);
         --in.stored.checkpoint->commit_count;
       },
       "resume at 16 fork:redis-restart note:redis-restart"},
      {"a deleted stream", [](inputs& in) { in.stored.stream_entry_count = 0; },
       "backfill at 10 fork:redis-restart note:redis-restart note:generation"},
      {"a rebuilt index that replaced the recorded one and starts later",
       [](inputs& in) {
         in.history.on_checkpoint_read(*in.stored.checkpoint);
         in.stored.checkpoint->index_id = "other";
         in.stored.checkpoint->rebuild_count = 1;
         in.stored.checkpoint->first_block = 15;
       },
       "backfill at 10 fork:redis-restart note:redis-restart note:generation"},
      {"a flush",
       [](inputs& in) {
         in.history.on_checkpoint_read(*in.stored.checkpoint);
         in.stored = {};
       },
       "backfill at 10 fork:redis-restart note:redis-restart note:generation"},
  });
}

CAF_TEST(the settings are compared with the index) {
  check_plans({
      {"another chain", [](inputs& in) { in.node_chain_id = {'b'}; }, "stop wrong-chain"},
      {"another environment", [](inputs& in) { in.identity.environment = "staging"; }, "stop wrong-environment"},
      {"another stream format", [](inputs& in) { in.identity.policy.format = model::stream_format::msgpack; },
       "stop invalid-config"},
      {"another number format", [](inputs& in) { in.identity.number_format = model::number_format::wharfkit; },
       "stop invalid-config"},
      {"another filter", [](inputs& in) { in.identity.policy.contracts = {"alpha"}; }, "resume at 21 note:policy"},
      {"a job with another first block", [](inputs& in) { in.identity.job = "history"; }, "stop refused"},
  });
}

CAF_TEST(an adopted stream continues like an index) {
  static constexpr auto adopt = [](inputs& in) -> model::stream_adoption& {
    in.stored = {.adoption = {{.published_branch = {.blocks = {make_position(16), make_position(20)}},
                               .note = {.kind = "adopt"}}}};
    return *in.stored.adoption;
  };
  check_plans({
      {"the same branch", [](inputs& in) { adopt(in); }, "resume at 21 note:adopt"},
      {"the stream is ahead of its checkpoint", [](inputs& in) { adopt(in).needs_fork = true; },
       "resume at 21 fork:chain note:adopt"},
      {"the common ancestor is the nearest known id",
       [](inputs& in) {
         adopt(in);
         in.node.first_result = {.block = make_position(20, 'b'), .previous = make_position(19, 'b')};
       },
       "find-common-anchor at 17 fork:chain note:adopt"},
      {"the settings do not allow it",
       [](inputs& in) { adopt(in).settings_error = make_failure(error_kind::invalid_config).error(); },
       "stop invalid-config"},
  });
}
