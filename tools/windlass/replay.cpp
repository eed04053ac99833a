#include "runtime/replay/replay_server.hpp"
#include "tools/windlass/captures.hpp"
#include "tools/windlass/common.hpp"

namespace windlass::tools {

void replay_capture(const replay_options& options) {
  const bool is_paced = options.interval_ms > 0;
  auto content = replay::replay_content::load_capture(options.capture, !is_paced);
  content.advances_on_demand = !is_paced;
  const auto chain_id = content.chain.chain_id ? to_hex(*content.chain.chain_id) : "unknown";
  const auto last_block =
      (content.pending_blocks.empty() ? content.chain.get_head() : *content.pending_blocks.back()).position.num;

  cancellation_event cancellation;
  const signal_watcher signals{[&] { cancellation.cancel(); }};
  replay::replay_server server{{options.host, options.port}, std::move(content)};
  print(fmt::format("ws://{} chain {} last block {}\n", model::host_port{options.host, server.get_port()}.str(),
                    chain_id, last_block));
  flush_output();
  while (try_invoke([&] { cancellation.sleep(is_paced ? milliseconds{options.interval_ms} : std::chrono::hours{24}); }))
    if (is_paced)
      server.update_content([](replay::replay_content& served_content) { served_content.apply_next_block(); });
}

}  // namespace windlass::tools
