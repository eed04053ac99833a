// Accepts connections, and serves each on its own thread.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "runtime/base/limits.hpp"
#include "runtime/net/stream.hpp"

namespace windlass::net {

struct server_options {
  /// Above this number, the oldest evictable connection is closed, so idle connections cannot block new clients.
  std::size_t max_evictable_connections = limits::http_connections;
  std::size_t read_buffer_bytes = 64 * limits::kib;
};

class server {
 public:
  /// An exception from a handler closes only its connection. `cancellation` belongs to that connection.
  using handler = std::function<void(stream& client, const cancellation_ptr& cancellation)>;

  server(const model::host_port& address, handler connection_handler, server_options options = {});
  server(const server&) = delete;
  server& operator=(const server&) = delete;
  /// Disconnects all clients, and waits for their handlers.
  ~server();

  std::uint16_t get_port() const { return listener_.get_port(); }
  /// A new connection is evictable. `cancellation` identifies the connection.
  void set_evictable(const cancellation_ptr& cancellation, bool is_evictable);
  void wake_all();
  void disconnect_all();
  void stop_accepting();
  /// Waits until every handler has returned, for at most `timeout`.
  void wait_for_handlers(milliseconds timeout);

 private:
  struct connection {
    cancellation_ptr cancellation;
    bool is_evictable = true;
    std::jthread thread;
  };

  void run_acceptor();
  void accept_connection();
  void evict_oldest_if_full();
  void remove_connection(std::list<connection>::iterator entry);

  listener listener_;
  handler handler_;
  server_options options_;
  cancellation_event accept_cancellation_;
  std::mutex mutex_;
  std::condition_variable connection_removed_;
  std::list<connection> connections_;
  std::jthread last_finished_thread_;  ///< A thread cannot join itself, so the next one to finish joins it.
  std::jthread acceptor_;              ///< Declared last, because it uses the other members.
};

}  // namespace windlass::net
