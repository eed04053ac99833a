// Uses temporary files to store compiled ABIs that were evicted from memory. A contract can alternate between more ABIs
// than fit in any memory budget, and the time to recompile one is proportional to the ABI, not to the payload that
// needs it.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>

#include "runtime/abi/compiled_abi.hpp"
#include "runtime/base/digest.hpp"
#include "runtime/base/limits.hpp"
#include "runtime/base/temporary_file.hpp"

namespace windlass::abi {

/// A queue of append-only files, of which the oldest is dropped when the cache is full. Safe to share between threads.
/// An I/O error only causes a cache miss.
class abi_disk_cache {
 public:
  /// A larger image is mapped, so that only the pages that a payload uses are read. A mapping keeps its whole file on
  /// disk, so the caller must not retain it for long.
  static constexpr std::size_t copied_bytes_max = 256 * limits::kib;

  explicit abi_disk_cache(std::size_t budget_bytes = limits::abi_disk_cache_bytes) : budget_bytes_{budget_bytes} {}

  /// A null `compiled` records that the ABI is unreadable.
  void store_compiled_abi(const digest& hash, const compiled_abi_ptr& compiled);
  /// Returns nullopt if `hash` is not stored.
  std::optional<compiled_abi_ptr> load_compiled_abi(const digest& hash) const;

 private:
  struct extent {
    std::size_t offset = 0;
    std::size_t size = 0;
  };

  struct segment {
    void append_image(const digest& hash, std::string_view image);
    std::optional<compiled_abi_ptr> read_compiled_abi(extent location) const;

    temporary_file file;
    std::size_t size = 0;
    std::map<digest, extent> extents;
  };

  const std::size_t budget_bytes_;
  mutable std::mutex mutex_;
  std::deque<segment> segments_;
  bool has_write_failed_ = false;
};

}  // namespace windlass::abi
