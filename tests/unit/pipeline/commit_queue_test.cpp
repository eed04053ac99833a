#define CAF_SUITE commit_queue
#include <fmt/format.h>

#include "runtime/pipeline/commit_queue.hpp"

#include "tests/unit/pipeline/scenario.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

struct queue_fixture : action_recorder {
  void add_batch(std::uint64_t seq, std::vector<model::block_metadata> blocks, std::optional<error_kind> failure = {}) {
    queue.add_batch(make_decoded_batch(seq, std::move(blocks), failure));
  }

  /// Records each commit as `#number [reversible blocks] events/credited batches`, then the result of the epoch, or
  /// `open` if it has not ended.
  void take_commits(std::size_t max_bytes = 1000) {
    while (const auto commit = queue.build_commit(backpressure, max_bytes)) {
      std::string blocks;
      for (const auto& block : commit->reversible_blocks) blocks += fmt::format("{}{}", block.num, block.id[0]);
      auto text = fmt::format("#{} [{}] {}/{}", commit->checkpoint.commit_count, blocks, commit->event_count,
                              commit->released_credit.batch_count);
      if (commit->roll_back_from) text += fmt::format(" rollback {}", *commit->roll_back_from);
      if (commit->checkpoint.partial_block)
        text += fmt::format(" progress {}", commit->checkpoint.snapshot_progress.progress);
      for (const auto& version : commit->abi_versions) text += fmt::format(" abi {}", version.block_num);
      append(text);
    }
    const auto result = queue.get_epoch_result();
    append(result ? describe_result(*result) : "open");
  }

  pipeline::commit_queue queue{{}};
  pipeline::backpressure_controller backpressure{{.is_enabled = false}, 0};
};

}  // namespace

CAF_TEST(commits contain whole blocks in the order of the reader) {
  check_scenarios<queue_fixture>({
      {"a later batch waits for an earlier one",
       [](queue_fixture& fixture) {
         fixture.add_batch(1, {make_block(2)});
         fixture.take_commits();
         fixture.add_batch(0, {make_block(1)});
         fixture.take_commits();
       },
       "open, #1 [1a2a] 2/2, open"},
      {"a duplicate batch is dropped",
       [](queue_fixture& fixture) {
         fixture.add_batch(0, {make_block(1)});
         fixture.take_commits();
         fixture.add_batch(0, {make_block(1)});
         fixture.add_batch(1, {make_block(2)});
         fixture.take_commits();
       },
       "#1 [1a] 1/1, open, #2 [2a] 1/2, open"},
      {"a batch is credited with its last block, and an ABI is committed with the block that sets it",
       [](queue_fixture& fixture) {
         auto batch = make_decoded_batch(0, {make_block(1), make_block(2), make_block(3)});
         batch.abi_versions = {{.block_num = 3}};
         fixture.queue.add_batch(batch);
         fixture.take_commits(20);
       },
       "#1 [1a2a] 2/0, #2 [3a] 1/1 abi 3, open"},
      {"backpressure stops within a batch",
       [](queue_fixture& fixture) {
         fixture.backpressure = {{.high_water = 1}, 0};
         fixture.backpressure.on_backlog_polled({.bytes = 0});
         fixture.add_batch(0, {make_block(1), make_block(2)});
         fixture.take_commits();
       },
       "#1 [1a] 1/0, open"},
      {"a fork within a commit drops the orphaned ids and ABIs",
       [](queue_fixture& fixture) {
         auto batch = make_decoded_batch(0, {make_block(1), make_block(2), make_block(3)});
         batch.abi_versions = {{.block_num = 1}, {.block_num = 2}};
         fixture.queue.add_batch(batch);
         fixture.add_batch(1, {make_block(2, model::fork_cause::chain)});
         fixture.take_commits();
       },
       "#1 [1a2b] 4/2 rollback 2 abi 1, open"},
      {"one irreversible id is kept",
       [](queue_fixture& fixture) {
         fixture.add_batch(0, {make_block(1), make_block(2), {.position = make_position(3), .node_irreversible = 2}});
         fixture.take_commits();
       },
       "#1 [2a3a] 3/1, open"},
      {"the id of a state snapshot block is stored only after its last chunk",
       [](queue_fixture& fixture) {
         fixture.add_batch(0, {{.position = make_position(1), .chunk = {{.progress = 7}}}});
         fixture.add_batch(1, {{.position = make_position(1), .chunk = {{.is_last = true}}}});
         fixture.take_commits(1);
       },
       "#1 [] 1/1 progress 7, #2 [1a] 1/2, open"},
  });
}

CAF_TEST(the final event count follows the last irreversible block) {
  using model::fork_cause;
  const auto make_metadata = [](std::uint32_t block_num, std::uint32_t irreversible,
                                fork_cause fork = fork_cause::none) {
    return model::block_metadata{.position = make_position(block_num), .node_irreversible = irreversible, .fork = fork};
  };
  const auto make_chunk = [](std::uint32_t irreversible, bool is_last = false) {
    return model::block_metadata{
        .position = make_position(5), .node_irreversible = irreversible, .chunk = {{.is_last = is_last}}};
  };
  const model::checkpoint_record resumed{
      .block = make_position(10), .irreversible = 7, .event_count = 100, .final_event_count = 70};
  struct test_case {
    std::string_view name;
    model::checkpoint_record checkpoint;
    std::vector<model::block_metadata> blocks;  // Each has one event.
    std::string_view expected_counts;
  };
  for (const auto& [name, checkpoint, blocks, expected_counts] : std::initializer_list<test_case>{
           {"new index",
            {},
            {make_metadata(1, 0), make_metadata(2, 1), make_metadata(3, 1), make_metadata(4, 9)},
            "0 1 1 4"},
           {"orphaned entries stay in the tail until their replacement is final",
            {},
            {make_metadata(1, 0), make_metadata(2, 0), make_metadata(3, 0), make_metadata(2, 1, fork_cause::chain),
             make_metadata(3, 2)},
            "0 0 0 1 4"},
           {"restart", resumed, {make_metadata(11, 9), make_metadata(12, 10), make_metadata(13, 11)}, "70 100 101"},
           {"restart with a fork",
            resumed,
            {make_metadata(8, 7, fork_cause::redis_restart), make_metadata(9, 8)},
            "70 101"},
           {"checkpoint without the field",
            {.block = make_position(10), .irreversible = 10, .event_count = 100},
            {make_metadata(11, 10)},
            "100"},
           {"reset, rebuild or adoption",
            {.event_count = 100},
            {make_metadata(11, 10), make_metadata(12, 11)},
            "0 101"},
           {"irreversible snapshot", {}, {make_chunk(5), make_chunk(5), make_chunk(5, true)}, "1 2 3"},
           {"reversible snapshot", {}, {make_chunk(4), make_chunk(4, true), make_metadata(6, 5)}, "0 0 2"}}) {
    queue_fixture fixture{.queue = pipeline::commit_queue{{.checkpoint = checkpoint}}};
    std::vector<std::uint64_t> counts;
    for (const auto& block : blocks) {
      fixture.add_batch(counts.size(), {block});
      counts.push_back(fixture.queue.build_commit(fixture.backpressure, 1000).value().checkpoint.final_event_count);
    }
    CAF_CHECK_EQUAL(fmt::format("{}: {}", name, fmt::join(counts, " ")), fmt::format("{}: {}", name, expected_counts));
  }
}

CAF_TEST(the earliest end of the input determines the result of the epoch) {
  check_scenarios<queue_fixture>({
      {"the blocks before a decoding failure are committed",
       [](queue_fixture& fixture) {
         fixture.add_batch(0, {make_block(1)}, error_kind::malformed);
         fixture.add_batch(1, {make_block(3)});
         fixture.take_commits();
       },
       "#1 [1a] 1/1, malformed"},
      {"a later failure is ignored",
       [](queue_fixture& fixture) {
         fixture.queue.end_input(0, make_failure(error_kind::chain_api));
         fixture.queue.end_input(1, make_failure(error_kind::node_stalled));
         fixture.take_commits();
       },
       "chain-api"},
      {"a success does not replace a failure",
       [](queue_fixture& fixture) {
         fixture.queue.end_input(0, make_failure(error_kind::malformed));
         fixture.queue.end_input(0, {});
         fixture.take_commits();
       },
       "malformed"},
      {"a failure replaces a success",
       [](queue_fixture& fixture) {
         fixture.queue.end_input(0, {});
         fixture.queue.end_input(0, make_failure(error_kind::malformed));
         fixture.take_commits();
       },
       "malformed"},
  });
}
