#include "tools/windlass/common.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <csignal>
#include <cstdio>
#include <system_error>

#include "config/loader.hpp"
#include "runtime/base/text.hpp"

namespace windlass::tools {
namespace {

digest select_chain_id(const index_options& options, const config::settings& settings, redis::connection& redis) {
  if (!options.chain_id.empty()) {
    if (const auto id = parse_digest(trim_whitespace(options.chain_id))) return *id;
    throw operation_error{error_kind::refused, "--chain-id must be 64 hex digits"};
  }
  if (settings.chain.id) return *settings.chain.id;
  const auto chains = redis::find_indexed_chains(redis, settings.redis.key_prefix);
  if (chains.size() == 1) return chains[0];
  std::string chain_list;
  for (const auto& chain : chains) chain_list += "\n  " + to_hex(chain);
  throw operation_error{error_kind::refused, "{} contains {}; specify --chain-id or set chain.id{}",
                        settings.redis.url.get_origin(), chains.empty() ? "no index yet" : "several chains",
                        chain_list};
}

void check_output(bool is_written) {
  if (!is_written)
    throw operation_error{error_kind::refused, "cannot write to standard output: {}",
                          std::generic_category().message(errno)};
}

// The only state that the signal handler accesses. It is never closed, because a signal can arrive at any time.
const int signal_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

}  // namespace

opened_index::opened_index(const index_options& options)
    : settings{config::load_settings(options.config)},
      redis{settings.redis},
      chain_id{select_chain_id(options, settings, redis)},
      keys{settings.redis.key_prefix, chain_id, options.job} {}

signal_watcher::signal_watcher(std::function<void()> on_signal)
    : thread_{[this, on_signal = std::move(on_signal)] {
        ignore_errors([&] {
          while (!shutdown_.wait(signal_fd, POLLIN, std::chrono::hours{24})) {
          }
          on_signal();
        });
      }} {
  for (const int signal_number : {SIGTERM, SIGINT})
    std::signal(signal_number, [](int) { eventfd_write(signal_fd, 1); });
}

signal_watcher::~signal_watcher() {
  shutdown_.cancel();
  thread_.join();
}

void print(std::string_view text) {
  check_output(text.empty() || std::fwrite(text.data(), text.size(), 1, stdout) == 1);
}

void print_events(const model::encoded_events& events) {
  buffer lines;
  lines.reserve(events.payloads.size() + events.entries.size());
  events.for_each_payload([&](std::string_view event) {
    lines.append(event);
    lines.push_back('\n');
  });
  print(lines.view());
}

void flush_output() {
  check_output(std::fflush(stdout) == 0);
}

}  // namespace windlass::tools
