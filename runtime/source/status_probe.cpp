#include "runtime/source/status_probe.hpp"

#include "runtime/source/session.hpp"

namespace windlass::sources {

status_probe::status_probe(std::vector<model::url> nodes, const digest& chain_id, milliseconds timeout) {
  constexpr milliseconds max_timeout{2000};
  results_ = std::async(
      std::launch::async, [nodes = std::move(nodes), chain_id, timeout, max_timeout, cancellation = cancellation_] {
        std::vector<probed_node> results;
        for (const auto& address : nodes)
          ignore_errors([&] {
            const auto status = session{address, std::min(timeout, max_timeout), cancellation}.get_status();
            if (status.chain_id.value_or(chain_id) == chain_id)
              results.push_back({address.get_origin(), {status.head.num, status.irreversible.num}});
          });
        return results;
      });
}

}  // namespace windlass::sources
