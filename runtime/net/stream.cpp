#include "runtime/net/stream.hpp"

#include <poll.h>

#include <array>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/ssl/host_name_verification.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>
#include <span>

#include "runtime/base/buffer.hpp"
#include "runtime/net/resolver.hpp"

namespace windlass::net {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using any_socket = asio::generic::stream_protocol::socket;

/// The context is never run. Sockets require one, but all waiting is done by `cancellation_event::wait`.
asio::io_context& get_io_context() {
  static asio::io_context context;
  return context;
}

asio::ssl::context& get_tls_client_context() {
  static auto context = [] {
    asio::ssl::context client{asio::ssl::context::tls_client};
    client.set_default_verify_paths();
    client.set_verify_mode(asio::ssl::verify_peer);
    return client;
  }();
  return context;
}

}  // namespace

/// A non-blocking socket that presents a blocking interface to Asio's algorithms.
struct blocking_socket {
  using lowest_layer_type = blocking_socket;
  using executor_type = any_socket::executor_type;

  blocking_socket& lowest_layer() { return *this; }
  executor_type get_executor() { return socket.get_executor(); }

  template <class Buffers>
  std::size_t read_some(const Buffers& buffers, error_code& error) {
    for (;;) {
      throw_if_deadline_passed();
      const auto count = socket.read_some(buffers, error);
      if (error != asio::error::would_block) return count;
      wait_for_input();
    }
  }

  template <class Buffers>
  std::size_t write_some(const Buffers& buffers, error_code& error) {
    for (;;) {
      const auto count = socket.write_some(buffers, error);
      if (error != asio::error::would_block) return count;
      wait_or_throw(POLLOUT);
    }
  }

  void wait_for_input() {
    if (idle_handler) {
      while (!options.cancellation->wait(socket.native_handle(), POLLIN, idle_handler())) {
      }
      return;
    }
    const auto threshold = std::exchange(expected_bytes, 0);
    if (threshold <= 1) return wait_or_throw(POLLIN);
    // The wait is short, because TCP delays the acknowledgement of small unread segments, which can stall the sender.
    error_code ignored_error;
    socket.set_option(asio::socket_base::receive_low_watermark{threshold}, ignored_error);
    options.cancellation->wait(socket.native_handle(), POLLIN, milliseconds{1});
    socket.set_option(asio::socket_base::receive_low_watermark{1}, ignored_error);
  }

  void wait_or_throw(short events) {
    if (wait_until_ready(events)) return;
    throw_if_deadline_passed();
    has_timed_out = true;
    throw_error(fmt::format("no response within {} ms", options.timeout.count()));
  }

  void throw_if_deadline_passed() {
    if (deadline == steady::time_point::max() || steady::now() < deadline) return;
    has_timed_out = true;
    throw_error("the deadline has passed");
  }

  bool wait_until_ready(short events) {
    const auto now = steady::now();
    const auto end_time = std::min(deadline, now + options.timeout);
    auto remaining_time = std::chrono::ceil<milliseconds>(end_time - now);
    while (!options.cancellation->wait(socket.native_handle(), events, remaining_time)) {
      if (remaining_time.count() <= 0) return false;
      remaining_time = std::chrono::ceil<milliseconds>(end_time - steady::now());
    }
    return true;
  }

  /// Asio's own `connect` would block without a timeout.
  error_code connect(const any_socket::endpoint_type& endpoint) {
    socket = any_socket{get_io_context(), endpoint.protocol()};
    configure_socket();
    const int fd = socket.native_handle();
    int error = ::connect(fd, endpoint.data(), static_cast<socklen_t>(endpoint.size())) == 0 ? 0 : errno;
    socklen_t size = sizeof error;
    if (error == EINPROGRESS && !wait_until_ready(POLLOUT)) error = ETIMEDOUT;
    if (error == EINPROGRESS) getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
    return {error, boost::system::system_category()};
  }

  void configure_socket() {
    socket.non_blocking(true);
    fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC);
    error_code ignored_error;
    socket.set_option(asio::ip::tcp::no_delay{true}, ignored_error);
  }

  [[noreturn]] void throw_error(std::string_view cause) const {
    throw operation_error{options.failure_kind, "{}: {}", peer, cause};
  }

  stream_options options;
  std::string peer;
  any_socket socket{get_io_context()};
  std::function<milliseconds()> idle_handler;
  int expected_bytes = 0;
  steady::time_point deadline = steady::time_point::max();
  bool has_timed_out = false;
};

struct stream::state {
  using tls_socket = asio::ssl::stream<blocking_socket&>;

  void throw_if_failed(const error_code& error) const {
    if (error == asio::error::eof || error == asio::ssl::error::stream_truncated)
      raw_socket.throw_error("the connection was closed");
    if (error) raw_socket.throw_error(error.message());
  }

  void connect(const model::url& peer) {
    if (peer.socket_path.size() >= sizeof sockaddr_un::sun_path)
      raw_socket.throw_error("the path is too long for a Unix socket");
    if (!peer.socket_path.empty())
      return throw_if_failed(raw_socket.connect(asio::local::stream_protocol::endpoint{peer.socket_path}));
    error_code error;
    const auto endpoints = resolve_address(peer.address, raw_socket.options.timeout, *raw_socket.options.cancellation);
    if (!endpoints) raw_socket.throw_error(endpoints.error());
    for (const auto& endpoint : *endpoints) {
      error = raw_socket.connect(endpoint);
      if (!error) break;
    }
    throw_if_failed(error);
  }

  void start_tls(const std::string& host) {
    auto& tls_stream = tls.emplace(raw_socket, get_tls_client_context());
    error_code address_parse_error;
    asio::ip::make_address(host, address_parse_error);
    if (address_parse_error) SSL_set_tlsext_host_name(tls_stream.native_handle(), host.c_str());
    tls_stream.set_verify_callback(asio::ssl::host_name_verification{host});
    perform_tls_handshake(tls_stream, asio::ssl::stream_base::client);
  }

  void perform_tls_handshake(tls_socket& tls_stream, asio::ssl::stream_base::handshake_type role) const {
    error_code error;
    tls_stream.handshake(role, error);
    if (error) raw_socket.throw_error("TLS handshake: " + error.message());
  }

  std::size_t receive_bytes(char* out, std::size_t count) {
    raw_socket.options.cancellation->throw_if_cancelled();  // A socket that always has data never reaches `wait`.
    error_code error;
    const auto received_bytes =
        tls ? tls->read_some(asio::buffer(out, count), error) : raw_socket.read_some(asio::buffer(out, count), error);
    throw_if_failed(error);
    return received_bytes;
  }

  blocking_socket raw_socket;
  std::optional<tls_socket> tls;
  buffer storage_owner;  // Not zero-filled, so that the pages that no read reaches use no memory.
  std::span<char> storage{storage_owner.reserve(raw_socket.options.read_buffer_bytes),
                          raw_socket.options.read_buffer_bytes};
  std::string_view unread_bytes;
};

stream::stream(const model::url& peer, stream_options options)
    : state_{new state{{std::move(options), peer.get_origin()}}} {
  state_->connect(peer);
  if (peer.uses_tls) state_->start_tls(peer.address.host);
}

stream::stream(std::unique_ptr<state> connected_state) : state_{std::move(connected_state)} {}
stream::stream(stream&&) noexcept = default;
stream& stream::operator=(stream&&) noexcept = default;
stream::~stream() = default;

void stream::accept_tls(const tls_context& context) {
  SSL_CTX_up_ref(context.get());
  asio::ssl::context context_reference{context.get()};  // The TLS session holds its own reference.
  state_->perform_tls_handshake(state_->tls.emplace(state_->raw_socket, context_reference),
                                asio::ssl::stream_base::server);
}

std::size_t stream::read_some(char* out, std::size_t count) {
  if (state_->unread_bytes.empty() && count > state_->storage.size()) return state_->receive_bytes(out, count);
  count = peek().copy(out, count);
  consume(count);
  return count;
}

std::string_view stream::peek() {
  auto& storage = state_->storage;
  if (state_->unread_bytes.empty())
    state_->unread_bytes = {storage.data(), state_->receive_bytes(storage.data(), storage.size())};
  return state_->unread_bytes;
}

void stream::consume(std::size_t count) {
  state_->unread_bytes.remove_prefix(count);
}

void stream::write(std::string_view header, std::string_view body) {
  state_->raw_socket.options.cancellation->throw_if_cancelled();
  error_code error;
  const std::array source_buffers{asio::const_buffer{header.data(), header.size()},
                                  asio::const_buffer{body.data(), body.size()}};
  const auto transfer_without_chunking = [](const error_code& write_error, std::size_t) {
    return write_error ? 0 : SIZE_MAX;
  };
  if (state_->tls)
    asio::write(*state_->tls, source_buffers, transfer_without_chunking, error);
  else
    asio::write(state_->raw_socket, source_buffers, transfer_without_chunking, error);
  state_->throw_if_failed(error);
}

void stream::close_gracefully() {
  auto& raw_socket = state_->raw_socket;
  error_code error;
  if (state_->tls) {
    SSL_set_shutdown(state_->tls->native_handle(), SSL_RECEIVED_SHUTDOWN);  // Do not wait for the peer's close_notify.
    state_->tls->shutdown(error);
  }
  raw_socket.socket.shutdown(any_socket::shutdown_send, error);
  while (!error) {
    raw_socket.options.cancellation->throw_if_cancelled();
    raw_socket.read_some(asio::buffer(state_->storage.data(), state_->storage.size()), error);
  }
}

void stream::set_deadline(steady::time_point deadline) {
  state_->raw_socket.deadline = deadline;
}

bool stream::has_timed_out() const {
  return state_->raw_socket.has_timed_out;
}

void stream::set_cancellation(cancellation_ptr cancellation) {
  state_->raw_socket.options.cancellation = std::move(cancellation);
}

void stream::set_timeout(milliseconds timeout) {
  state_->raw_socket.options.timeout = timeout;
}

void stream::set_expected_bytes(std::size_t bytes) {
  // With TLS, some of the bytes may already be in the TLS buffers.
  if (!state_->tls) state_->raw_socket.expected_bytes = static_cast<int>(std::min(bytes, state_->storage.size() / 2));
}

void stream::set_idle_handler(std::function<milliseconds()> handler) {
  state_->raw_socket.idle_handler = std::move(handler);
}

const std::string& stream::get_peer_address() const {
  return state_->raw_socket.peer;
}

int stream::get_descriptor() const {
  return state_->raw_socket.socket.native_handle();
}

int stream::release() {
  return state_->raw_socket.socket.release();
}

void stream::throw_error(std::string_view cause) const {
  state_->raw_socket.throw_error(cause);
}

struct listener::state {
  asio::ip::tcp::acceptor acceptor{get_io_context()};
};

listener::listener(const model::host_port& address) : state_{std::make_unique<state>()} {
  const stream_options defaults;
  const auto endpoints = resolve_address(address, defaults.timeout, *defaults.cancellation);
  if (!endpoints)
    throw operation_error{error_kind::refused, "cannot listen on {}: {}", address.str(), endpoints.error()};
  try {
    state_->acceptor = asio::ip::tcp::acceptor{get_io_context(), endpoints->at(0)};
    state_->acceptor.non_blocking(true);
    fcntl(state_->acceptor.native_handle(), F_SETFD, FD_CLOEXEC);
  } catch (const boost::system::system_error& error) {
    throw operation_error{error_kind::refused, "cannot listen on {}: {}", address.str(), error.code().message()};
  }
}

listener::~listener() = default;

std::uint16_t listener::get_port() const {
  return state_->acceptor.local_endpoint().port();
}

stream listener::accept(cancellation_event& cancellation, stream_options options) {
  std::unique_ptr<stream::state> client{new stream::state{{std::move(options)}}};
  for (error_code error;;) {
    state_->acceptor.accept(client->raw_socket.socket, error);
    if (!error) break;
    if (error == asio::error::would_block)
      cancellation.wait(state_->acceptor.native_handle(), POLLIN, std::chrono::hours{1});
    else
      cancellation.sleep(milliseconds{100});  // The process has probably run out of file descriptors.
  }
  asio::ip::tcp::endpoint peer;  // Asio's `accept` returns it only for a socket of the acceptor's type.
  auto peer_size = static_cast<socklen_t>(peer.capacity());
  getpeername(client->raw_socket.socket.native_handle(), peer.data(), &peer_size);
  client->raw_socket.peer = model::host_port{peer.address().to_string(), peer.port()}.str();
  client->raw_socket.configure_socket();
  return stream{std::move(client)};
}

}  // namespace windlass::net
