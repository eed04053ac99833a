// A TCP proxy on loopback that can delay data and close connections.
#pragma once

#include "runtime/net/server.hpp"

namespace windlass::test {

class proxy {
 public:
  enum class direction : std::uint8_t { to_server, to_client };

  struct forwarding_action {
    std::chrono::microseconds delay{0};
    /// Closes the connection after forwarding this many bytes of the chunk.
    std::optional<std::size_t> close_after_bytes;
  };
  /// Called for each chunk of one connection. Each direction calls it from a separate thread.
  using fault_injector = std::function<forwarding_action(direction chunk_direction, std::string_view bytes)>;

  /// Calls `make_injector` for each new connection. Delayed bytes are delivered even if their sender has disconnected.
  proxy(std::uint16_t server_port, std::function<fault_injector()> make_injector);
  /// Adds `round_trip_time` to each round trip.
  proxy(std::uint16_t server_port, std::chrono::microseconds round_trip_time);

  std::uint16_t get_port() const { return server_.get_port(); }

 private:
  void serve_connection(net::stream& client, const cancellation_ptr& cancellation) const;

  std::uint16_t server_port_;
  std::function<fault_injector()> make_injector_;
  net::server server_;
};

}  // namespace windlass::test
