// This function is not in process.cpp because the fuzz targets link that file without the network code.
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <random>

#include "runtime/net/stream.hpp"
#include "tests/support/process.hpp"

namespace windlass::test {
namespace {

/// A port stays unbound until its server starts, so a concurrent suite could choose it too. An abstract Unix socket
/// that is named after the port reserves it until this process exits.
bool try_reserve_port(std::uint16_t port) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(&address.sun_path[1], "windlass-test-port-{}", port);
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0) throw std::system_error{errno, std::generic_category(), "socket"};
  if (bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return true;
  close(fd);
  return false;
}

}  // namespace

std::uint16_t find_free_port() {
  // The port is below the ephemeral range, so that a server can restart on the same port.
  for (std::random_device random;;) {
    const auto port = static_cast<std::uint16_t>(10'000 + random() % 22'000);
    if (!try_reserve_port(port)) continue;
    if (try_invoke([&] { const net::listener probe{{"127.0.0.1", port}}; })) return port;
  }
}

}  // namespace windlass::test
