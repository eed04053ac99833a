// Parses a message as it arrives, so that a message of any size needs only bounded memory.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "runtime/base/buffer.hpp"
#include "runtime/base/cursor.hpp"

namespace windlass::ship {

/// Reads up to `count` bytes of the current message, and returns the number of bytes read. Returns 0 at the end of the
/// message, and the next call starts the next message.
using message_source = std::function<std::size_t(char* out, std::size_t count)>;

/// Returns a source that yields `bytes` as one message.
message_source make_memory_source(std::string_view bytes);

/// Returned views are valid until the next call. Reading past the end of the message throws a `malformed` error.
class message_reader {
 public:
  explicit message_reader(message_source source) : source_{std::move(source)} {}

  /// Discards the rest of the current message, so that reading continues with the next message.
  void finish_message();

  /// Returns at least the next `count` bytes, or all remaining bytes of the message if there are fewer.
  std::string_view peek(std::size_t count) {
    if (buffer_.size() - offset_ < count) fill_buffer(count);
    return buffer_.view().substr(offset_);
  }

  /// Applies `read` to a cursor over the next `bytes_max` bytes, and consumes the bytes that it read.
  template <class Read>
  auto parse(std::size_t bytes_max, Read read) {
    cursor in{peek(bytes_max)};
    auto value = read(in);
    offset_ = buffer_.size() - in.get_remaining_size();
    return value;
  }

  std::string_view read_bytes(std::size_t count) {
    return parse(count, [count](cursor& in) { return in.read_bytes(count); });
  }
  bool read_bool() { return read_bytes(1)[0] != 0; }
  /// The parts of a result have 64-bit lengths, although the handshake calls them `bytes`.
  std::uint64_t read_varuint();
  /// Reads the length of an optional part. Returns nullopt if the part is absent.
  std::optional<std::uint64_t> read_part_size() { return read_bool() ? std::optional{read_varuint()} : std::nullopt; }

  void copy_to(buffer& out, std::uint64_t count);
  void skip(std::uint64_t count);

 private:
  void fill_buffer(std::size_t count);
  std::size_t read_some(char* out, std::size_t count);

  message_source source_;
  buffer buffer_;
  std::size_t offset_ = 0;
  bool has_message_ended_ = false;
};

}  // namespace windlass::ship
