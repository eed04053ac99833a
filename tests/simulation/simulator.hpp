// Simulates a chain, two nodes, two competing indexers, a Redis server and several consumers, all driven by one seed.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "runtime/base/error.hpp"

namespace windlass::test {

/// Bugs that the simulation must detect. Each changes the input of a state machine, or the behavior of Redis.
enum class injected_bug : std::uint8_t {
  none,
  no_guard,                 ///< A commit executes without a check of the fence and the checkpoint.
  orphaned_abis_kept,       ///< A fork does not delete the stored ABIs of the orphaned branch.
  separate_checkpoint,      ///< The checkpoint is a second write, which a crash can prevent.
  undetected_restart,       ///< Redis restarts with the same run id.
  undetected_expiry,        ///< A process is never informed that its lease has expired.
  undetected_deletion,      ///< Recovery does not read the stream's entry count.
  backpressure_ignored,     ///< The backlog is always reported as empty.
  api_branch_unchecked,     ///< The chain API's head is not compared with the indexed branch.
  standby_without_history,  ///< A standby does not remember the checkpoints that it reads.
  no_lease_handover,        ///< A leader without a usable node keeps the lease.
  success_hides_failure,    ///< The reader's end of input overwrites a decoding failure in the last batch.
  fork_list_ignored,        ///< A reader's fork list is always empty.
  trims_unchecked,          ///< A reader's snapshot reports no removed entries.
  holds_ignored,            ///< The backlog reports no hold.
  late_checkpoint_read,     ///< A reader's snapshot is not atomic: the checkpoint is read after the fork list.
};

/// The number of times that each scenario has occurred.
using coverage_counts = std::map<std::string_view, std::uint64_t>;

/// Returns the first violated guarantee as an error.
error_or<> run_simulation(std::uint64_t seed, injected_bug bug, coverage_counts& coverage);

}  // namespace windlass::test
