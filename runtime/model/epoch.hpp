// The results of the steps that start an epoch.
#pragma once

#include <chrono>

#include "runtime/model/recovery_plan.hpp"
#include "runtime/model/status.hpp"

namespace windlass::model {

/// Each restart from the checkpoint in Redis begins a new epoch. Messages of an earlier epoch are dropped.
using epoch_number = std::uint64_t;

struct node_info {
  digest chain_id{};
  node_status status;
  std::string handshake;
};

enum class election_outcome : std::uint8_t {
  leader,
  standby,
  promoted,         ///< A standby has acquired the lease. It has closed its node connection, so it needs a new epoch.
  range_completed,  ///< Some process has already committed `stop.after`.
};

struct election_result {
  election_outcome outcome = election_outcome::leader;
  branch published_branch;                      ///< For `leader`.
  std::string leader;                           ///< For `standby`.
  std::optional<checkpoint_record> checkpoint;  ///< For `standby`.
};

struct recovered_index {
  std::shared_ptr<const recovery_plan> plan;
  abi_catalog fetched_abis;
  std::chrono::microseconds redis_round_trip_time{};
};

/// The Supervisor's input to each renewal of the lease.
struct heartbeat {
  leader_status status;
  bool has_no_usable_node = false;  ///< If true, the lease should be handed over to a standby.
};

/// The result of the script that acquires the lease.
struct lease_attempt {
  std::optional<std::string> other_holder;  ///< If set, the lease was not acquired.
  bool was_already_owned = false;           ///< This process already held the lease.
  std::string fence;
};

}  // namespace windlass::model
