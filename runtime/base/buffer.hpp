// A growable byte array that is written in place and never zero-filled.
#pragma once

#include <cstddef>
#include <cstring>
#include <string_view>
#include <utility>

namespace windlass {

class buffer {
 public:
  /// A writer may write this many bytes past the reserved range, so that short copies can be fixed-size vector moves.
  static constexpr std::size_t padding_bytes = 64;

  buffer() = default;
  buffer(const buffer& other) { append(other.view()); }
  buffer(buffer&& other) noexcept { swap(other); }
  buffer& operator=(buffer other) noexcept {
    swap(other);
    return *this;
  }
  ~buffer();

  char* data() { return begin_; }
  std::size_t size() const { return static_cast<std::size_t>(end_ - begin_); }
  std::string_view view() const { return {begin_, size()}; }

  /// Returns a pointer to `count` writable bytes. Call `commit` with the end of the written bytes to append them.
  char* reserve(std::size_t count) {
    if (static_cast<std::size_t>(limit_ - end_) <= count) [[unlikely]]
      grow(count);
    return end_;
  }
  void commit(char* end) { end_ = end; }

  void write(const char* bytes, std::size_t count) {
    if (count == 0) return;
    std::memcpy(reserve(count), bytes, count);
    end_ += count;
  }
  void append(std::string_view bytes) { write(bytes.data(), bytes.size()); }
  void push_back(char byte) {
    char* position = reserve(1);
    *position = byte;
    end_ = position + 1;
  }
  void truncate(std::size_t size) { end_ = begin_ + size; }
  void clear() { end_ = begin_; }
  void shrink_to_fit() { reallocate(size()); }

 private:
  void grow(std::size_t count);
  void reallocate(std::size_t capacity);
  void swap(buffer& other) noexcept {
    std::swap(begin_, other.begin_);
    std::swap(end_, other.end_);
    std::swap(limit_, other.limit_);
  }

  char* begin_ = nullptr;
  char* end_ = nullptr;
  char* limit_ = nullptr;
};

/// Copies `text` to `out` and returns the end of the copy.
inline char* put_text(char* out, std::string_view text) {
  std::memcpy(out, text.data(), text.size());
  return out + text.size();
}

}  // namespace windlass
