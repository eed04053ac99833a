// WINDLASS_SEEDS=FIRST-LAST selects the seeds, to replay a failure or to run more of them.
#define CAF_SUITE simulation
#include "runtime/base/text.hpp"
#include "tests/simulation/simulator.hpp"
#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

CAF_TEST(the stream stays correct under all faults) {
  const char* const selected_seeds = std::getenv("WINDLASS_SEEDS");
  const auto seeds = split_text(selected_seeds != nullptr ? selected_seeds : is_sanitized ? "1-280" : "1-3500", '-');
  coverage_counts coverage;
  std::string failures;
  for (auto seed = std::stoull(std::string{seeds.front()}); seed <= std::stoull(std::string{seeds.back()}); ++seed)
    if (const auto result = run_simulation(seed, injected_bug::none, coverage); !result)
      failures += fmt::format("\nWINDLASS_SEEDS={}: {}", seed, result.error().message);
  CAF_CHECK_EQUAL(failures, "");

  for (const auto& [scenario, count] : coverage) CAF_MESSAGE(std::string{scenario} << ": " << count);
  if (selected_seeds != nullptr) return;
  for (const auto* scenario : {"fork event",
                               "unannounced fork",
                               "unlinked-block",
                               "return to an orphaned branch",
                               "node-behind",
                               "process restart",
                               "lost reply",
                               "late EXEC",
                               "fenced leader",
                               "lost commits",
                               "flush",
                               "deleted stream",
                               "preempted leader",
                               "restart without a fork",
                               "commit within a state snapshot",
                               "promoted standby",
                               "lease handover",
                               "reacquired lease",
                               "reassigned batch",
                               "ABI fetch",
                               "chain-api",
                               "completed range",
                               "end of input after a failure",
                               "backup with unread entries",
                               "commit to a deleted stream",
                               "reversible tail above highWater",
                               "cursors with irreversibleOnly",
                               "cursors with msgpack",
                               "fork event by cursor",
                               "expiry: event trimmed",
                               "expiry: block not indexed",
                               "resume: no index",
                               "resume: index behind",
                               "resume: at the hint",
                               "resume: at a fork entry",
                               "resume: within an entry",
                               "resume: at a block number",
                               "resume: after a republished block",
                               "resume: within a republished block",
                               "resume: rollback at a chain fork",
                               "resume: rollback to the final block"})
    if (coverage[scenario] == 0) CAF_ERROR("no seed covers: " << scenario);
}

#ifndef __SANITIZE_ADDRESS__  // This tests the simulation itself, and needs many seeds.
CAF_TEST(injected bugs are detected) {
  using enum injected_bug;
  for (const auto bug :
       {no_guard, orphaned_abis_kept, separate_checkpoint, undetected_restart, undetected_expiry, undetected_deletion,
        backpressure_ignored, api_branch_unchecked, standby_without_history, no_lease_handover, success_hides_failure,
        fork_list_ignored, trims_unchecked, holds_ignored, late_checkpoint_read}) {
    coverage_counts coverage;
    error_or<> result;
    std::uint64_t seed = 0;
    while (result && seed < 2000) {
      ++seed;
      result = run_simulation(seed, bug, coverage);
    }
    CAF_CHECK_NOT_EQUAL(result ? 0 : seed, 0U);
    if (!result) CAF_MESSAGE("bug " << +std::to_underlying(bug) << ", seed " << seed << ": " << result.error().message);
  }
}
#endif
