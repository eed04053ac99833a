#include "runtime/ship/message_reader.hpp"

#include <algorithm>

#include "runtime/base/limits.hpp"

namespace windlass::ship {
namespace {

constexpr std::size_t read_ahead_bytes = 64 * limits::kib;
// The output buffer grows with the received bytes, because the declared length is untrusted.
constexpr std::uint64_t growth_step_bytes = 4 * limits::mib;

}  // namespace

message_source make_memory_source(std::string_view bytes) {
  return [bytes](char* out, std::size_t count) mutable {
    count = bytes.copy(out, count);
    bytes.remove_prefix(count);
    return count;
  };
}

void message_reader::finish_message() {
  do offset_ = buffer_.size();
  while (!peek(1).empty());
  has_message_ended_ = false;
}

std::uint64_t message_reader::read_varuint() {
  constexpr std::size_t varuint_bytes_max = 10;
  // Requests one more byte at a time, because the peer may not have sent any bytes after the value.
  for (std::size_t count = 1;; ++count) {
    cursor in{peek(count)};
    if (std::uint64_t value = 0; in.try_read_varuint(value)) {
      offset_ = buffer_.size() - in.get_remaining_size();
      return value;
    }
    if (count == varuint_bytes_max) throw_malformed("a length is truncated or too large");
  }
}

void message_reader::copy_to(buffer& out, std::uint64_t count) {
  out.reserve(std::min(count, growth_step_bytes));
  const auto buffered = read_bytes(std::min<std::uint64_t>(count, buffer_.size() - offset_));
  out.append(buffered);
  for (count -= buffered.size(); count > 0;) {
    const auto requested_bytes = std::min(count, growth_step_bytes);
    char* const position = out.reserve(requested_bytes);
    const auto received_bytes = read_some(position, requested_bytes);
    if (received_bytes == 0) throw_malformed("the data ends early");
    out.commit(position + received_bytes);
    count -= received_bytes;
  }
}

void message_reader::skip(std::uint64_t count) {
  while (count > 0) count -= read_bytes(std::clamp<std::uint64_t>(peek(1).size(), 1, count)).size();
}

void message_reader::fill_buffer(std::size_t count) {
  if (offset_ > 0) {
    std::memmove(buffer_.data(), buffer_.data() + offset_, buffer_.size() - offset_);
    buffer_.truncate(buffer_.size() - offset_);
    offset_ = 0;
  }
  while (buffer_.size() < count && !has_message_ended_) {
    char* const position = buffer_.reserve(read_ahead_bytes);
    buffer_.commit(position + read_some(position, read_ahead_bytes));
  }
}

std::size_t message_reader::read_some(char* out, std::size_t count) {
  const auto received_bytes = has_message_ended_ ? 0 : source_(out, count);
  has_message_ended_ = received_bytes == 0;
  return received_bytes;
}

}  // namespace windlass::ship
