#define CAF_SUITE batcher
#include "runtime/pipeline/batcher.hpp"

#include "tests/support/blocks.hpp"
#include "tests/unit/pipeline/scenario.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

struct batcher_fixture : action_recorder {
  /// Records `seq: first-last` (the block range), the ABI of `alpha` before the batch, and each version's retention.
  void record_batch(const model::batch& batch) {
    auto text = fmt::format("{}: {}-{}", batch.seq, batch.blocks.front().metadata.position.num,
                            batch.blocks.back().metadata.position.num);
    if (const auto* const known_abi = batch.abis.find("alpha"_n))
      text += " with " + (known_abi->hash == model::no_abi ? "none" : abi_cache.find(known_abi->hash)->packed);
    for (const auto& version : batch.abi_versions)
      text += fmt::format(" {}@{} {}", to_string(version.account), version.block_num,
                          std::array{"permanent", "budget", "superseded"}.at(std::to_underlying(version.retention)));
    append(text);
  }

  void add_block(std::uint32_t block_num, std::vector<std::pair<name, std::string>> accounts = {},
                 std::size_t trace_bytes = 0) {
    model::block block{.metadata = make_block(block_num)};
    block.traces.append(std::string(trace_bytes, '\0'));
    block.deltas.append(pack_deltas({.accounts = std::move(accounts)}));
    batcher.add_block(std::move(block));
  }
  void add_block_and_flush(std::uint32_t block_num, std::vector<std::pair<name, std::string>> accounts = {}) {
    add_block(block_num, std::move(accounts));
    batcher.flush();
  }

  abi::abi_cache abi_cache;
  decoder::filter filter{{.contracts = {"alpha"}}};
  pipeline::batcher batcher{{}, filter, abi_cache, [this](const model::batch& batch) { record_batch(batch); }};
};

}  // namespace

CAF_TEST(a batch ends at a limit or a flush) {
  check_scenarios<batcher_fixture>({
      {"an empty batch is not delivered",
       [](batcher_fixture& fixture) {
         fixture.batcher.flush();
         fixture.add_block(1);
         fixture.add_block_and_flush(2);
         fixture.batcher.flush();
       },
       "0: 1-2"},
      {"the block limit",
       [](batcher_fixture& fixture) {
         for (std::uint32_t block_num = 1; block_num <= limits::batch_blocks + 1; ++block_num)
           fixture.add_block(block_num);
       },
       "0: 1-1024"},
      {"the byte limit",
       [](batcher_fixture& fixture) {
         for (std::uint32_t block_num = 1; block_num <= 5; ++block_num)
           fixture.add_block(block_num, {}, limits::batch_bytes / 2);
       },
       "0: 1-2, 1: 3-4"},
  });
}

CAF_TEST(a batch has the ABIs from before its first block) {
  check_scenarios<batcher_fixture>({
      {"a change applies to the next batch, and an unchanged ABI adds no version",
       [](batcher_fixture& fixture) {
         fixture.add_block_and_flush(1, {{"alpha"_n, "v1"}, {"beta"_n, "v1"}});
         fixture.add_block_and_flush(2, {{"alpha"_n, "v1"}});
         fixture.add_block_and_flush(3, {{"alpha"_n, ""}});
         fixture.add_block_and_flush(4);
       },
       "0: 1-1 alpha@1 budget beta@1 superseded, 1: 2-2 with v1, 2: 3-3 with v1 alpha@3 budget, 3: 4-4 with none"},
      {"a fork starts a batch, with the ABIs of the common ancestor",
       [](batcher_fixture& fixture) {
         fixture.add_block(1, {{"alpha"_n, "v1"}});
         fixture.add_block(2, {{"alpha"_n, "v2"}});
         fixture.batcher.roll_back_from(2);
         fixture.add_block_and_flush(2);
       },
       "0: 1-2 alpha@1 budget alpha@2 budget, 1: 2-2 with v1"},
      {"a state snapshot has its own ABIs, and omits accounts without one",
       [](batcher_fixture& fixture) {
         fixture.batcher.begin_snapshot(5);
         fixture.batcher.add_abi(5, {"alpha"_n, "v1"});
         fixture.batcher.add_abi(5, {"beta"_n, ""});
         fixture.batcher.add_chunk({.metadata = {.position = make_position(5), .chunk = {{.is_last = true}}}});
       },
       "0: 5-5 with v1 alpha@5 permanent"},
  });
}
