// Requests the status of nodes on a separate thread, so that an unresponsive node does not block the caller.
#pragma once

#include <future>
#include <vector>

#include "runtime/base/cancellation_event.hpp"
#include "runtime/base/digest.hpp"
#include "runtime/model/url.hpp"
#include "runtime/pipeline/progress_monitor.hpp"

namespace windlass::sources {

struct probed_node {
  std::string origin;
  model::node_progress progress;
};

class status_probe {
 public:
  status_probe(std::vector<model::url> nodes, const digest& chain_id, milliseconds timeout);
  status_probe(const status_probe&) = delete;
  status_probe& operator=(const status_probe&) = delete;
  ~status_probe() { cancellation_->cancel(); }

  bool is_finished() const { return results_.wait_for(milliseconds{0}) == std::future_status::ready; }
  /// Returns the nodes that responded and are on the chain `chain_id`. Call it only once.
  std::vector<probed_node> take_results() { return results_.get(); }

 private:
  const cancellation_ptr cancellation_ = std::make_shared<cancellation_event>();
  std::future<std::vector<probed_node>> results_;
};

}  // namespace windlass::sources
