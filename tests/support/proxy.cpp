#include "tests/support/proxy.hpp"

#include <future>

#include "runtime/base/serial_executor.hpp"

namespace windlass::test {
namespace {

constexpr milliseconds idle_timeout = std::chrono::hours{24};

/// Returns after `source` has closed and all of its data has been forwarded to `destination`.
void forward_stream(net::stream& source, net::stream& destination, proxy::direction chunk_direction,
                    const proxy::fault_injector& inject_fault) {
  serial_executor writer{"proxy"};
  ignore_errors([&] {
    std::vector<char> read_buffer(1 << 20);
    for (bool should_close = false; !should_close;) {
      std::string bytes{read_buffer.data(), source.read_some(read_buffer.data(), read_buffer.size())};
      const auto action = inject_fault(chunk_direction, bytes);
      should_close = action.close_after_bytes.has_value();
      bytes.resize(std::min(bytes.size(), action.close_after_bytes.value_or(SIZE_MAX)));
      writer.post([&destination, bytes = std::move(bytes), send_time = steady::now() + action.delay] {
        std::this_thread::sleep_until(send_time);
        ignore_errors([&] { destination.write(bytes); });
      });
    }
  });
  std::promise<void> delivered;
  writer.post([&] { delivered.set_value(); });
  delivered.get_future().wait();
}

}  // namespace

proxy::proxy(std::uint16_t server_port, std::function<fault_injector()> make_injector)
    : server_port_{server_port},
      make_injector_{std::move(make_injector)},
      server_{{"127.0.0.1", 0}, [this](net::stream& client, const cancellation_ptr& cancellation) {
                serve_connection(client, cancellation);
              }} {}

proxy::proxy(std::uint16_t server_port, std::chrono::microseconds round_trip_time)
    : proxy{server_port, [=]() -> fault_injector {
              return [=](direction, std::string_view) { return forwarding_action{round_trip_time / 2}; };
            }} {}

void proxy::serve_connection(net::stream& client, const cancellation_ptr& cancellation) const {
  net::stream server{{.scheme = "tcp", .address = {"127.0.0.1", server_port_}}, {idle_timeout, cancellation}};
  client.set_timeout(idle_timeout);
  const auto inject_fault = make_injector_();
  const std::jthread response_thread{[&] {
    forward_stream(server, client, direction::to_client, inject_fault);
    cancellation->cancel();
  }};
  forward_stream(client, server, direction::to_server, inject_fault);
  cancellation->cancel();
}

}  // namespace windlass::test
