// One connection to a node's State History endpoint.
#pragma once

#include "runtime/base/temporary_file.hpp"
#include "runtime/net/websocket.hpp"
#include "runtime/ship/message_reader.hpp"
#include "runtime/ship/wire.hpp"

namespace windlass::sources {

class session {
 public:
  /// Connects, checks the handshake, and requests the status.
  session(const model::url& address, milliseconds timeout, cancellation_ptr cancellation);

  const std::string& get_handshake() const { return handshake_; }
  /// The latest status that the node has sent.
  const model::node_status& get_status() const { return status_; }
  std::uint64_t get_received_bytes() const { return received_bytes_; }

  void send(std::string_view request) { connection_->socket.write(request); }
  /// Waits for the next result, and reads it up to its optional parts. Returns `std::nullopt` for a status result.
  std::optional<model::result_header> read_next_result();
  ship::message_reader& get_message_reader() { return message_reader_; }
  void set_idle_handler(std::function<milliseconds()> handler) {
    connection_->transport.set_idle_handler(std::move(handler));
  }

  /// Leap 4 and 5 hold their log's mutex until a result is written to the socket, and need that mutex to apply a block.
  /// Spring has no such lock, and is the only version that the handshake distinguishes from them.
  bool is_blocked_by_unread_socket() const { return is_connected() && !is_spring_; }
  bool is_connected() const { return connection_ != nullptr; }
  void disconnect() { connection_.reset(); }
  /// Copies the rest of the current message, whose total size is about `message_bytes`, to a temporary file, and
  /// disconnects. The message reader then reads from that file.
  void spool_and_disconnect(std::uint64_t message_bytes);

 private:
  struct connection {
    connection(const model::url& address, net::stream_options options)
        : transport{address, std::move(options)}, socket{transport, address} {}
    net::stream transport;
    net::websocket socket;
  };

  std::size_t read_message_bytes(char* output, std::size_t byte_count);

  std::unique_ptr<connection> connection_;
  std::optional<temporary_file> spool_;
  ship::message_reader message_reader_;
  std::uint64_t received_bytes_ = 0;
  std::uint64_t message_offset_ = 0;  // 0 between messages.
  std::string handshake_;
  bool is_spring_ = false;
  model::node_status status_;
};

}  // namespace windlass::sources
