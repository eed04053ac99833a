#include "runtime/source/session.hpp"

#include "runtime/base/limits.hpp"
#include "runtime/ship/protocol.hpp"

namespace windlass::sources {

session::session(const model::url& address, milliseconds timeout, cancellation_ptr cancellation)
    : connection_{new connection{
          address,
          {.timeout = timeout, .cancellation = std::move(cancellation), .failure_kind = error_kind::node_unreachable}}},
      message_reader_{[this](char* output, std::size_t byte_count) { return read_message_bytes(output, byte_count); }},
      handshake_{message_reader_.peek(limits::handshake_bytes + 1)},
      is_spring_{handshake_.contains("fetch_finality_data")} {
  if (handshake_.size() > limits::handshake_bytes)
    throw operation_error{error_kind::unsupported_protocol, "the handshake of {} is larger than {} bytes",
                          address.get_origin(), limits::handshake_bytes};
  const ship::protocol validated_protocol{handshake_};
  send(ship::pack_status_request());
  if (read_next_result())
    throw operation_error{error_kind::malformed, "{} responded to a status request with a block", address.get_origin()};
}

std::optional<model::result_header> session::read_next_result() {
  message_reader_.finish_message();
  const auto kind = message_reader_.read_varuint();
  if (kind == static_cast<std::uint8_t>(ship::result_kind::blocks))
    return message_reader_.parse(ship::result_header_bytes_max, ship::read_result_header);
  if (kind != static_cast<std::uint8_t>(ship::result_kind::status))
    throw operation_error{error_kind::unsupported_protocol,
                          "the node sent a result of kind {}, which was not requested", kind};
  status_ = message_reader_.parse(limits::kib, ship::read_status);
  return std::nullopt;
}

void session::spool_and_disconnect(std::uint64_t message_bytes) {
  if (message_offset_ > 0) {
    temporary_file spool{message_bytes - std::min(message_bytes, message_offset_)};
    std::vector<char> chunk(256 * limits::kib);
    while (const auto byte_count = read_message_bytes(chunk.data(), chunk.size()))
      spool.write({chunk.data(), byte_count});
    spool.rewind();
    spool_ = std::move(spool);
  }
  disconnect();
}

std::size_t session::read_message_bytes(char* output, std::size_t byte_count) {
  if (!connection_) return spool_ ? spool_->read(output, byte_count) : 0;
  byte_count = connection_->socket.read(output, byte_count);
  received_bytes_ += byte_count;
  message_offset_ = byte_count == 0 ? 0 : message_offset_ + byte_count;
  return byte_count;
}

}  // namespace windlass::sources
