// The recovery planner: a pure function that computes a plan from `recovery_inputs` on every start and reconnect.
#pragma once

#include <set>

#include "runtime/pipeline/block_sequencer.hpp"
#include "runtime/pipeline/commit_history.hpp"
#include "runtime/pipeline/commit_queue.hpp"

namespace windlass::pipeline {

struct recovery_inputs {
  model::index_identity identity;
  std::optional<std::string> other_lease_holder;  ///< Another process that holds the lease.
  model::stored_index stored;
  digest node_chain_id{};
  model::probe_result node;
  commit_history history{};
  lease_term term = 0;
  std::int64_t unix_ms = 0;
  std::string new_index_id;  ///< A random id, used if the plan begins a generation.
};

/// Whether the node's status does not determine which block it has at the checkpoint, and the node would answer a
/// blocks request immediately.
bool needs_first_result(const model::branch& published_branch, const model::range_options& range,
                        const model::node_status& node);

/// Whether the node is so far behind `published_branch` that it may be on a recreated chain.
bool needs_irreversible_slot(const model::branch& published_branch, const model::node_status& node);

/// Throws if the index is not the one that the settings describe.
void check_identity(const model::index_identity& expected, const model::stored_index& stored,
                    const digest& node_chain_id);

model::recovery_plan plan_recovery(const recovery_inputs& inputs);

}  // namespace windlass::pipeline
