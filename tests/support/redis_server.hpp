// A private redis-server on loopback. The environment variable REDIS_SERVER selects another program, such as
// valkey-server.
#pragma once

#include <csignal>

#include "runtime/redis/connection.hpp"
#include "tests/support/process.hpp"

namespace windlass::test {

class redis_server {
 public:
  /// Throws if the server does not start.
  explicit redis_server(std::vector<std::string> options = {});

  std::uint16_t get_port() const { return port_; }
  std::string get_url() const { return fmt::format("redis://127.0.0.1:{}", port_); }
  model::redis_options get_connection_options() const { return {model::parse_url(get_url(), "redis"), password}; }
  redis::reply call(redis::arguments command) { return get_connection().call(command); }
  redis::connection& get_connection();
  process& get_process() { return *server_; }
  std::string get_path(std::string_view file) const { return files_.get_path(file); }

  /// Simulates a crash. After `start`, the server has the data of the last SAVE.
  void kill();
  void start();

  std::string password;  ///< Used by `call` and `get_connection`. Set it after enabling authentication.

 private:
  std::vector<std::string> options_;
  temporary_directory files_;
  std::uint16_t port_ = find_free_port();
  std::optional<process> server_;
  std::optional<redis::connection> connection_;
};

}  // namespace windlass::test
