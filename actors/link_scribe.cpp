#include "actors/link_scribe.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <caf/binary_deserializer.hpp>
#include <caf/io/basp_broker.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/network/default_multiplexer.hpp>
#include <caf/io/network/stream_impl.hpp>
#include <caf/policy/tcp.hpp>
#include <map>
#include <mutex>

#include "runtime/base/limits.hpp"
#include "runtime/base/log.hpp"

namespace windlass::actors {
namespace {

namespace basp = caf::io::basp;
namespace network = caf::io::network;

constexpr std::size_t cluster_handshake_bytes = 1 * limits::kib;
/// The largest size that CAF supports: its messages must stay below 2 GiB.
constexpr std::size_t cluster_frame_bytes = 2047 * limits::mib;
/// The largest allocation for bytes that have not arrived.
constexpr std::size_t read_chunk_bytes = 256 * limits::kib;

static_assert(limits::message_bytes + limits::batch_bytes + 64 * limits::abi_bytes < cluster_frame_bytes,
              "the largest batch must fit a frame, with the ABIs that it needs");

/// Throws if `header_bytes` is invalid, exceeds its limit, or is not the `expected_handshake`. The error messages
/// contain no values from the peer, because `report_rejection` stores each distinct message.
std::size_t get_payload_size(const std::vector<char>& header_bytes,
                             std::optional<basp::message_type> expected_handshake) {
  basp::header header{};
  caf::binary_deserializer source{nullptr, header_bytes};
  if (source(header) || !valid(header) || header.operation != expected_handshake.value_or(header.operation))
    throw operation_error{error_kind::peer_unreachable, "it does not use the cluster protocol"};
  const auto size_max = is_handshake(header) ? cluster_handshake_bytes : cluster_frame_bytes;
  if (header.payload_len > size_max)
    throw operation_error{error_kind::peer_unreachable, "it announced a frame of more than {} bytes", size_max};
  return header.payload_len;
}

/// The transport policy with which CAF's event loop reads and writes, over TLS or plain TCP.
struct transport {
  network::rw_state read_some(std::size_t& transferred_bytes, int socket, void* out, std::size_t count) {
    return tls ? to_rw_state(transferred_bytes, tls->read(out, count))
               : caf::policy::tcp::read_some(transferred_bytes, socket, out, count);
  }
  network::rw_state write_some(std::size_t& transferred_bytes, int socket, const void* bytes, std::size_t count) {
    return tls ? to_rw_state(transferred_bytes, tls->write(bytes, count))
               : caf::policy::tcp::write_some(transferred_bytes, socket, bytes, count);
  }
  bool must_read_more(int /*socket*/, std::size_t /*threshold*/) const { return tls && tls->get_buffered_bytes() > 0; }

  static network::rw_state to_rw_state(std::size_t& transferred_bytes, std::optional<std::size_t> result) {
    transferred_bytes = result.value_or(0);
    return result ? network::rw_state::success : network::rw_state::failure;
  }

  std::optional<net::tls_session> tls;
};

class link_scribe : public caf::io::scribe {
 public:
  link_scribe(caf::actor_system& system, link connection, basp::message_type expected_handshake,
              std::shared_ptr<const void> connection_slot)
      : scribe{network::conn_hdl_from_socket(connection.socket.get_descriptor())},
        stream_{static_cast<network::default_multiplexer&>(system.middleman().backend()), connection.socket.release(),
                transport{std::move(connection.tls)}},
        expected_handshake_{expected_handshake},
        connection_slot_{std::move(connection_slot)} {}

  /// The broker requests exactly one header, or exactly one payload.
  void configure_read(caf::io::receive_policy::config config) override {
    expected_size_ = config.second;
    request_chunk();
    add_to_loop();
  }

  bool consume(caf::execution_unit* context, const void* bytes, std::size_t count) override {
    if (detached()) return false;
    const auto* const chunk = static_cast<const char*>(bytes);
    received_.insert(received_.end(), chunk, chunk + count);
    if (received_.size() < expected_size_) {
      // Otherwise the broker's connection timeout would apply to the transfer of the whole payload.
      static_cast<caf::io::basp_broker*>(parent())->set_context(hdl());
      request_chunk();
      return true;
    }
    if (const auto result = try_invoke([this] { check_frame(); }); !result) {
      report_rejection(addr(), result.error().message);
      shutdown(stream_.fd(), SHUT_RDWR);
      io_failure(context, network::operation::read);
      return false;
    }
    const bool keep_reading = scribe::consume(context, received_.data(), received_.size());
    received_.clear();
    if (received_.capacity() > limits::encoded_event_bytes) received_.shrink_to_fit();
    request_chunk();
    return keep_reading;
  }

  /// Discards unsent bytes. Otherwise CAF would wait for them while the peer is unreachable, even at exit.
  void graceful_shutdown() override {
    shutdown(stream_.fd(), SHUT_RDWR);
    detach(&stream_.backend(), false);
  }
  void add_to_loop() override { stream_.activate(this); }
  void remove_from_loop() override { stream_.passivate(); }
  void ack_writes(bool enable) override { stream_.ack_writes(enable); }
  void flush() override { stream_.flush(this); }
  std::vector<char>& wr_buf() override { return stream_.wr_buf(); }
  std::vector<char>& rd_buf() override { return received_; }
  std::string addr() const override { return get_peer_address(stream_.fd()); }
  std::uint16_t port() const override {
    const auto remote_port = network::remote_port_of_fd(stream_.fd());
    return remote_port ? *remote_port : 0;
  }

 private:
  void request_chunk() {
    const auto size = std::min(expected_size_ - received_.size(), read_chunk_bytes);
    stream_.configure_read(caf::io::receive_policy::exactly(size));
  }

  void check_frame() {
    is_payload_next_ = !is_payload_next_ && get_payload_size(received_, expected_handshake_) > 0;
    expected_handshake_.reset();
  }

  network::stream_impl<transport> stream_;
  std::optional<basp::message_type> expected_handshake_;
  std::shared_ptr<const void> connection_slot_;
  std::vector<char> received_;
  std::size_t expected_size_ = 0;
  bool is_payload_next_ = false;
};

}  // namespace

std::string get_peer_address(int socket) {
  const auto address = network::remote_addr_of_fd(socket);
  return address ? *address : "a peer";
}

void report_rejection(const std::string& peer, const std::string& reason) {
  static std::mutex mutex;
  static std::map<std::string, steady::time_point> next_report_times;
  const std::lock_guard lock{mutex};
  if (steady::now() < next_report_times[reason]) return;
  next_report_times[reason] = steady::now() + std::chrono::minutes{1};
  log::channel{"cluster"}.warn("peer_rejected", "rejected {}: {}", peer, reason);
}

void receive_client_handshake(caf::actor_system& system, link& connection, const net::stream_options& options) {
  const int socket = connection.socket.get_descriptor();
  const auto deadline = steady::now() + options.timeout;
  transport reader{connection.tls};
  const auto read_exactly = [&](std::size_t size) {
    std::vector<char> bytes(size);
    for (std::size_t offset = 0, count = 0; offset < size; offset += count) {
      if (reader.read_some(count, socket, bytes.data() + offset, size - offset) == network::rw_state::failure)
        throw operation_error{error_kind::peer_unreachable, "it closed the connection before its handshake"};
      if (count > 0) continue;
      if (steady::now() >= deadline)
        throw operation_error{error_kind::peer_unreachable, "it sent no handshake within {} ms",
                              options.timeout.count()};
      options.cancellation->wait(socket, POLLIN, std::chrono::ceil<milliseconds>(deadline - steady::now()));
    }
    return bytes;
  };
  const auto header = read_exactly(basp::header_size);
  const auto payload = read_exactly(get_payload_size(header, basp::message_type::client_handshake));
  caf::binary_deserializer source{system, payload};
  if (caf::node_id node; source(node) || !node)
    throw operation_error{error_kind::peer_unreachable, "its handshake has no valid node id"};
}

caf::io::scribe_ptr make_scribe(caf::actor_system& system, link connection, basp::message_type expected_handshake,
                                std::shared_ptr<const void> connection_slot) {
  return caf::make_counted<link_scribe>(system, std::move(connection), expected_handshake, std::move(connection_slot));
}

}  // namespace windlass::actors
