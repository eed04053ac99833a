#include <filesystem>

#include "config/loader.hpp"
#include "runtime/replay/capture.hpp"
#include "runtime/source/session.hpp"
#include "tools/windlass/captures.hpp"
#include "tools/windlass/common.hpp"

namespace windlass::tools {
namespace {

constexpr std::uint32_t results_in_flight = 64;

/// Copies results to `capture` up to, but excluding, block `request.end_block_num`. `block_count` is also valid
/// after an error.
void copy_results(sources::session& node, const ship::blocks_request& request, replay::capture_writer& capture,
                  std::uint64_t& block_count) {
  node.send(ship::pack_message(request));
  for (bool is_done = false; !is_done;) {
    const auto header = node.read_next_result();
    if (!header) continue;
    node.send(ship::pack_ack(1));
    if (!header->block || (block_count == 0 && header->block->num < request.start_block_num)) continue;
    const auto parts = node.get_message_reader().peek(limits::message_bytes + 1);
    if (parts.size() > limits::message_bytes)
      throw operation_error{error_kind::refused,
                            "block {} exceeds the limit of {} bytes per block in a capture. Start after it",
                            header->block->num, limits::message_bytes};
    capture.write(ship::pack_message(*header).append(parts));
    ++block_count;
    is_done = header->block->num + 1 >= request.end_block_num;
  }
}

}  // namespace

void record_capture(const record_options& options) {
  if (options.config.empty() == options.url.empty())
    throw operation_error{error_kind::refused, "specify either --url or --config"};
  auto settings = options.config.empty() ? config::settings{} : config::load_settings(options.config);
  if (!options.url.empty()) {
    const auto result = try_invoke([&] { settings.ship.urls = {model::parse_url(options.url, "ws")}; });
    if (!result) throw operation_error{error_kind::refused, "--url {}", result.error().message};
  }
  if (std::filesystem::exists(options.capture))
    throw operation_error{error_kind::refused, "{} exists; choose another name", options.capture};

  const auto cancellation = std::make_shared<cancellation_event>();
  const signal_watcher signals{[&] { cancellation->cancel(); }};
  sources::session node{settings.ship.urls.front(), settings.ship.timeout, cancellation};
  const auto& status = node.get_status();
  const auto first_block = options.from > 0 ? options.from : status.get_first_block();
  const auto last_block = options.follow ? UINT32_MAX - 1 : options.to > 0 ? options.to : status.head.num;
  if (first_block < status.get_first_block() || first_block > last_block)
    throw operation_error{error_kind::node_lacks_range, "cannot record blocks {} to {}: the node has {}", first_block,
                          last_block, status.describe_ranges()};
  // Waiting for blocks that have not been produced yet can take longer than `ship.timeoutMs`.
  if (last_block > status.head.num) node.set_idle_handler([] { return std::chrono::hours{1}; });

  replay::capture_writer capture{options.capture, node.get_handshake(), status};
  std::uint64_t block_count = 0;
  const ship::blocks_request request{.start_block_num = first_block,
                                     .end_block_num = last_block + 1,
                                     .credit = results_in_flight,
                                     .fetch_block = true,
                                     .fetch_traces = true,
                                     .fetch_deltas = true};
  const auto result = try_invoke([&] { copy_results(node, request, capture, block_count); });
  capture.close();
  print(fmt::format("{} contains {} blocks, starting at block {}\n", options.capture, block_count, first_block));
  if (!options.follow || !has_error(result, error_kind::interrupted)) throw_if_error(result);
}

}  // namespace windlass::tools
