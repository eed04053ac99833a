// Allocator settings for processes that handle batches.
#pragma once

#include <malloc.h>

#include "runtime/base/limits.hpp"

namespace windlass {

/// Batches use buffers of a few megabytes. By default, malloc returns each freed buffer to the kernel, which causes a
/// page fault for every 4 KiB of the next buffer, and keeps a separate arena for each thread.
inline void configure_allocator() {
  mallopt(M_MMAP_THRESHOLD, 16 * limits::mib);
  mallopt(M_TRIM_THRESHOLD, 64 * limits::mib);
  mallopt(M_ARENA_MAX, 2);
}

}  // namespace windlass
