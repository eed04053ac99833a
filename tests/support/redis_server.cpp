#include "tests/support/redis_server.hpp"

namespace windlass::test {

redis_server::redis_server(std::vector<std::string> options) : options_{std::move(options)} {
  start();
}

redis::connection& redis_server::get_connection() {
  if (!connection_) connection_.emplace(get_connection_options());
  return *connection_;
}

void redis_server::kill() {
  connection_.reset();
  server_.reset();
}

void redis_server::start() {
  const char* const program = std::getenv("REDIS_SERVER");
  std::vector<std::string> command{program != nullptr ? program : "redis-server",
                                   "--bind",
                                   "127.0.0.1",
                                   "--port",
                                   std::to_string(port_),
                                   "--save",
                                   "",
                                   "--dir",
                                   files_.get_path()};
  command.append_range(options_);
  auto& server = server_.emplace(command);
  wait_until([&] { return !server.is_running() || server.get_stdout().contains("Ready to accept"); });
  if (!server.is_running())
    throw operation_error{error_kind::redis_unreachable, "{} did not start: {}", command[0], server.get_output()};
}

}  // namespace windlass::test
