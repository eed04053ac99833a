// The in-process cache of ABIs, keyed by hash. Other ABIs must be fetched from Redis or from the indexer.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>

#include "runtime/abi/abi_disk_cache.hpp"
#include "runtime/abi/compiled_abi.hpp"
#include "runtime/base/digest.hpp"
#include "runtime/base/limits.hpp"
#include "runtime/model/abi_catalog.hpp"
#include "runtime/model/status.hpp"

namespace windlass::abi {

/// Retains recently used ABIs and their compiled forms within a memory budget, and also finds any ABI that is still
/// referenced elsewhere. An uncommitted ABI therefore cannot be lost, because its batch references it. Evicted ABIs
/// that are expensive to compile are written to disk in compiled form. Safe to share between threads.
class abi_cache {
 public:
  struct lookup_result {
    bool is_found = false;      ///< False if neither the ABI nor its compiled form is available.
    compiled_abi_ptr compiled;  ///< Null if the ABI is unreadable.
  };

  explicit abi_cache(std::size_t budget_bytes = limits::abi_cache_bytes) : budget_bytes_{budget_bytes} {}

  /// Returns null if `packed` is empty.
  model::abi_blob_ptr add_abi(std::string_view packed);
  /// Adds an ABI whose hash is known. Retain the returned pointer, which can differ from `abi`.
  model::abi_blob_ptr add_abi(const model::abi_blob_ptr& abi);
  /// Returns null if `hash` is not cached.
  model::abi_blob_ptr find(const digest& hash);
  /// `packed` is the ABI with that `hash`, if the caller has it.
  lookup_result get_compiled_abi(const digest& hash, std::string_view packed = {});
  model::abi_cache_usage get_usage() const;

 private:
  struct entry {
    std::weak_ptr<const model::abi_blob> abi;
    // Eviction resets the following members.
    model::abi_blob_ptr retained_abi;
    std::optional<compiled_abi_ptr> compiled;
    std::size_t bytes = 0;
    bool is_expensive = false;      // Recompiling it is slow.
    bool is_recently_used = false;  // Used since it was queued, so eviction requeues it once.
  };

  struct hasher {
    std::size_t operator()(const digest& hash) const noexcept;
  };

  std::optional<compiled_abi_ptr> find_compiled_abi(const digest& hash);
  void retain_compiled_abi(const digest& hash, const compiled_abi_ptr& compiled, bool is_expensive);
  entry& touch_entry(const digest& hash);
  /// Evicts other entries to stay within the budget, and releases `lock` before it writes to disk.
  void add_entry_bytes(entry& cache_entry, std::size_t bytes, std::unique_lock<std::mutex> lock);

  const std::size_t budget_bytes_;
  mutable std::mutex mutex_;
  std::unordered_map<digest, entry, hasher> entries_;
  std::deque<std::pair<const digest, entry>*> eviction_queue_;  // The retained entries, oldest first.
  std::size_t evictions_since_sweep_ = 0;
  std::size_t used_bytes_ = 0;
  std::atomic<std::uint64_t> hit_count_ = 0;
  std::atomic<std::uint64_t> miss_count_ = 0;
  abi_disk_cache disk_cache_;
};

}  // namespace windlass::abi
