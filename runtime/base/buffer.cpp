#include "runtime/base/buffer.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>

namespace windlass {

buffer::~buffer() {
  std::free(begin_);
}

void buffer::grow(std::size_t count) {
  reallocate(std::max(size() + count + 1, 2 * static_cast<std::size_t>(limit_ - begin_)));
}

void buffer::reallocate(std::size_t capacity) {
  const auto used_bytes = size();
  auto* storage = static_cast<char*>(std::realloc(begin_, capacity + padding_bytes));
  if (storage == nullptr) throw std::bad_alloc{};
  begin_ = storage;
  end_ = storage + used_bytes;
  limit_ = storage + capacity;
}

}  // namespace windlass
