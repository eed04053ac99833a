// The metrics of `windlass serve`. No label value comes from a client.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace windlass::api {

enum class connection_state : std::uint8_t { handshake, starting, streaming, closing };

/// Thread-safe.
class metrics {
 public:
  /// Counts a connection in its current state until it is destroyed.
  class connection_gauge {
   public:
    explicit connection_gauge(metrics& owner);
    connection_gauge(const connection_gauge&) = delete;
    connection_gauge& operator=(const connection_gauge&) = delete;
    ~connection_gauge();

    void set_state(connection_state state);

   private:
    metrics& owner_;
    connection_state state_ = connection_state::handshake;
  };
  struct sampled_values {
    std::size_t cached_bytes = 0;
    std::size_t direct_reader_count = 0;
    bool is_redis_reachable = false;
  };

  metrics();
  metrics(const metrics&) = delete;
  metrics& operator=(const metrics&) = delete;
  ~metrics();

  void on_connection_accepted();
  void on_connection_rejected(std::string_view code);
  void on_connection_failed(std::string_view code);
  void on_batch_sent(std::size_t event_count, std::size_t byte_count);
  std::string format_text(const sampled_values& values);

 private:
  struct families;
  std::unique_ptr<families> families_;
};

}  // namespace windlass::api
