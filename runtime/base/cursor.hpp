// The bounds-checked reader of Antelope's binary format, and the matching writer.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace windlass {

static_assert(std::endian::native == std::endian::little,
              "Antelope's little-endian integers are read without byte swapping");

template <class T>
T load_unaligned(const char* bytes) {
  T value{};
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

[[noreturn]] void throw_malformed(std::string_view cause);

/// Reads forward over bytes that it does not own. The `try_` functions are for payloads, where invalid data is
/// common. The other functions throw a `malformed` error.
class cursor {
 public:
  explicit cursor(std::string_view input) : position_{input.data()}, end_{input.data() + input.size()} {}

  std::size_t get_remaining_size() const { return static_cast<std::size_t>(end_ - position_); }
  std::string_view get_remaining_bytes() const { return {position_, get_remaining_size()}; }
  const char* get_position() const { return position_; }
  std::string_view get_bytes_since(const char* start) const {
    return {start, static_cast<std::size_t>(position_ - start)};
  }

  bool try_read_bytes(std::uint64_t count, std::string_view& bytes) {
    if (count > get_remaining_size()) return false;
    bytes = {position_, count};
    position_ += count;
    return true;
  }

  template <class T>
  bool try_read(T& value) {
    if (sizeof(T) > get_remaining_size()) return false;
    value = load_unaligned<T>(position_);
    position_ += sizeof(T);
    return true;
  }

  template <class T>
  bool try_read_varuint(T& value) {
    constexpr unsigned bit_count = 8 * sizeof(T);
    value = 0;
    for (unsigned shift = 0; shift < bit_count && position_ != end_; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(*position_++);
      const T bits = byte & 0x7fU;
      if (shift + 7 > bit_count && bits >> (bit_count - shift) != 0) return false;
      value |= bits << shift;
      if (byte < 0x80) return true;
    }
    return false;
  }

  bool try_read_prefixed_bytes(std::string_view& bytes) {
    std::uint64_t count = 0;
    return try_read_varuint(count) && try_read_bytes(count, bytes);
  }

  std::string_view read_bytes(std::uint64_t count) {
    std::string_view bytes;
    if (!try_read_bytes(count, bytes)) throw_malformed("the data ends early");
    return bytes;
  }

  template <class T>
  T read() {
    return load_unaligned<T>(read_bytes(sizeof(T)).data());
  }

  bool read_bool() { return read<std::uint8_t>() != 0; }

  std::uint32_t read_varuint32() {
    if (position_ != end_ && static_cast<std::uint8_t>(*position_) < 0x80) [[likely]]
      return static_cast<std::uint8_t>(*position_++);
    std::uint32_t value = 0;
    if (!try_read_varuint(value)) throw_malformed("a varuint32 is truncated or too large");
    return value;
  }

  std::string_view read_prefixed_bytes() { return read_bytes(read_varuint32()); }

 private:
  const char* position_;
  const char* end_;
};

/// Serializes values in Antelope's binary format. It is not intended for hot paths.
class packer {
 public:
  template <class T>
  packer& write_value(const T& value) {
    return write_bytes({reinterpret_cast<const char*>(&value), sizeof value});
  }
  packer& write_bytes(std::string_view bytes) {
    out_ += bytes;
    return *this;
  }
  packer& write_varuint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) out_ += static_cast<char>(value | 0x80);
    out_ += static_cast<char>(value);
    return *this;
  }
  packer& write_prefixed_bytes(std::string_view value) { return write_varuint(value.size()).write_bytes(value); }
  const std::string& str() const& { return out_; }
  std::string str() && { return std::move(out_); }

 private:
  std::string out_;
};

}  // namespace windlass
