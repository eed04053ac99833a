// Polls a standby's nodes while the index is not advancing, so that a leader with a single node can compare that node
// with another one and detect that it has stalled.
#pragma once

#include "runtime/model/checkpoint_record.hpp"
#include "runtime/source/status_probe.hpp"

namespace windlass::sources {

class standby_monitor {
 public:
  standby_monitor(std::vector<model::url> nodes, const digest& chain_id, milliseconds timeout,
                  model::node_progress initial_progress)
      : nodes_{std::move(nodes)}, chain_id_{chain_id}, timeout_{timeout}, best_progress_{initial_progress} {}

  /// Never blocks. Returns the last known progress of the most advanced node.
  model::node_progress poll_progress(const std::optional<model::checkpoint_record>& checkpoint) {
    if (checkpoint) index_progress_.on_progress({checkpoint->get_block_num(), checkpoint->irreversible});
    if (!probe_ && index_progress_.needs_comparison(steady::now())) probe_.emplace(nodes_, chain_id_, timeout_);
    if (!probe_ || !probe_->is_finished()) return best_progress_;
    best_progress_ = {};
    for (const auto& [origin, progress] : probe_->take_results())
      if (std::pair{progress.irreversible, progress.head} > std::pair{best_progress_.irreversible, best_progress_.head})
        best_progress_ = progress;
    probe_.reset();
    return best_progress_;
  }

 private:
  std::vector<model::url> nodes_;
  digest chain_id_;
  milliseconds timeout_;
  model::node_progress best_progress_;
  pipeline::progress_monitor index_progress_{timeout_, steady::now()};
  std::optional<status_probe> probe_;
};

}  // namespace windlass::sources
