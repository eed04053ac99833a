#include "runtime/net/server.hpp"

#include <algorithm>

namespace windlass::net {

server::server(const model::host_port& address, handler connection_handler, server_options options)
    : listener_{address},
      handler_{std::move(connection_handler)},
      options_{options},
      acceptor_{[this] { run_acceptor(); }} {}

server::~server() {
  stop_accepting();
  disconnect_all();
  std::unique_lock lock{mutex_};
  connection_removed_.wait(lock, [this] { return connections_.empty(); });
}

void server::set_evictable(const cancellation_ptr& cancellation, bool is_evictable) {
  const std::lock_guard lock{mutex_};
  std::ranges::find(connections_, cancellation, &connection::cancellation)->is_evictable = is_evictable;
}

void server::wake_all() {
  const std::lock_guard lock{mutex_};
  for (const auto& entry : connections_) entry.cancellation->wake();
}

void server::disconnect_all() {
  const std::lock_guard lock{mutex_};
  for (const auto& entry : connections_) entry.cancellation->cancel();
}

void server::stop_accepting() {
  accept_cancellation_.cancel();
  if (acceptor_.joinable()) acceptor_.join();
}

void server::wait_for_handlers(milliseconds timeout) {
  std::unique_lock lock{mutex_};
  connection_removed_.wait_for(lock, timeout, [this] { return connections_.empty(); });
}

void server::run_acceptor() {
  constexpr milliseconds retry_delay{100};  // After the process has run out of file descriptors or threads.
  while (!accept_cancellation_.is_cancelled())
    if (!try_invoke([this] { accept_connection(); })) ignore_errors([&] { accept_cancellation_.sleep(retry_delay); });
}

void server::accept_connection() {
  const stream_options options{.read_buffer_bytes = options_.read_buffer_bytes};
  auto client = listener_.accept(accept_cancellation_, options);
  std::list<connection> new_connections(1);  // Not in `connections_` unless its thread starts.
  const auto entry = new_connections.begin();
  entry->cancellation = options.cancellation;
  const std::lock_guard lock{mutex_};
  evict_oldest_if_full();
  entry->thread = std::jthread{[this, entry, accepted = std::move(client)]() mutable {
    ignore_errors([&] {
      auto client_stream = std::move(accepted);
      handler_(client_stream, entry->cancellation);
    });
    remove_connection(entry);
  }};
  connections_.splice(connections_.end(), new_connections);
}

void server::evict_oldest_if_full() {
  const auto can_evict = [](const connection& entry) {
    return entry.is_evictable && !entry.cancellation->is_cancelled();
  };
  if (std::cmp_greater_equal(std::ranges::count_if(connections_, can_evict), options_.max_evictable_connections))
    std::ranges::find_if(connections_, can_evict)->cancellation->cancel();
}

void server::remove_connection(std::list<connection>::iterator entry) {
  std::jthread previous_thread;  // Joined after unlocking.
  const std::lock_guard lock{mutex_};
  previous_thread = std::exchange(last_finished_thread_, std::move(entry->thread));
  connections_.erase(entry);
  connection_removed_.notify_all();
}

}  // namespace windlass::net
