#include "runtime/abi/abi_cache.hpp"

#include "runtime/base/keyed_hash.hpp"

namespace windlass::abi {
namespace {

// Heap usage beyond the content: nodes, buckets, reference counts and malloc's headers.
constexpr std::size_t entry_overhead_bytes = 192;
constexpr std::size_t blob_overhead_bytes = 128;
constexpr std::size_t compiled_overhead_bytes = 96;

/// An ABI whose packed and compiled forms total less than this is cheap to recompile, and is not written to disk.
constexpr std::size_t disk_threshold_bytes = 8 * limits::kib;

std::size_t get_compiled_bytes(const compiled_abi_ptr& compiled) {
  return compiled ? compiled->get_memory_bytes() + compiled_overhead_bytes : 0;
}

}  // namespace

std::size_t abi_cache::hasher::operator()(const digest& hash) const noexcept {
  return compute_keyed_hash(get_digest_bytes(hash).substr(0, sizeof(std::uint64_t)));
}

model::abi_blob_ptr abi_cache::add_abi(std::string_view packed) {
  return packed.empty() ? nullptr
                        : add_abi(std::make_shared<const model::abi_blob>(
                              model::abi_blob{compute_sha256(packed), std::string{packed}}));
}

model::abi_blob_ptr abi_cache::add_abi(const model::abi_blob_ptr& abi) {
  std::unique_lock lock{mutex_};
  auto& cache_entry = touch_entry(abi->hash);
  if (cache_entry.retained_abi) return cache_entry.retained_abi;
  auto canonical_abi = cache_entry.abi.lock();
  if (!canonical_abi) canonical_abi = abi;
  cache_entry.abi = canonical_abi;
  cache_entry.retained_abi = canonical_abi;
  add_entry_bytes(cache_entry, canonical_abi->packed.size() + blob_overhead_bytes, std::move(lock));
  return canonical_abi;
}

model::abi_blob_ptr abi_cache::find(const digest& hash) {
  const std::lock_guard lock{mutex_};
  const auto found = entries_.find(hash);
  return found == entries_.end() ? nullptr : found->second.abi.lock();
}

abi_cache::lookup_result abi_cache::get_compiled_abi(const digest& hash, std::string_view packed) {
  if (auto in_memory = find_compiled_abi(hash)) return {.is_found = true, .compiled = std::move(*in_memory)};
  if (auto on_disk = disk_cache_.load_compiled_abi(hash)) {
    ++hit_count_;
    if (!*on_disk || (*on_disk)->get_image().size() <= abi_disk_cache::copied_bytes_max)
      retain_compiled_abi(hash, *on_disk, true);
    return {.is_found = true, .compiled = std::move(*on_disk)};
  }
  const auto abi = find(hash);
  if (abi) packed = abi->packed;
  if (packed.empty()) return {};
  ++miss_count_;
  const auto parsed = unpack_definition(packed);
  auto newly_compiled = parsed ? std::make_shared<const compiled_abi>(*parsed) : nullptr;
  retain_compiled_abi(hash, newly_compiled, packed.size() + get_compiled_bytes(newly_compiled) >= disk_threshold_bytes);
  return {.is_found = true, .compiled = std::move(newly_compiled)};
}

model::abi_cache_usage abi_cache::get_usage() const {
  const std::lock_guard lock{mutex_};
  return {.hit_count = hit_count_, .miss_count = miss_count_, .bytes = used_bytes_};
}

std::optional<compiled_abi_ptr> abi_cache::find_compiled_abi(const digest& hash) {
  const std::lock_guard lock{mutex_};
  const auto found = entries_.find(hash);
  if (found == entries_.end() || !found->second.compiled) return std::nullopt;
  found->second.is_recently_used = true;
  ++hit_count_;
  return found->second.compiled;
}

void abi_cache::retain_compiled_abi(const digest& hash, const compiled_abi_ptr& compiled, bool is_expensive) {
  std::unique_lock lock{mutex_};
  auto& cache_entry = touch_entry(hash);
  if (cache_entry.compiled) return;
  cache_entry.compiled = compiled;
  cache_entry.is_expensive = is_expensive;
  add_entry_bytes(cache_entry, get_compiled_bytes(compiled), std::move(lock));
}

abi_cache::entry& abi_cache::touch_entry(const digest& hash) {
  auto& node = *entries_.try_emplace(hash).first;
  auto& cache_entry = node.second;
  cache_entry.is_recently_used = true;
  if (cache_entry.bytes > 0) return cache_entry;
  eviction_queue_.push_back(&node);
  cache_entry.bytes = entry_overhead_bytes;
  used_bytes_ += entry_overhead_bytes;
  return cache_entry;
}

void abi_cache::add_entry_bytes(entry& cache_entry, std::size_t bytes, std::unique_lock<std::mutex> lock) {
  cache_entry.bytes += bytes;
  used_bytes_ += bytes;
  std::vector<std::pair<digest, compiled_abi_ptr>> evicted_abis;
  for (; used_bytes_ > budget_bytes_ && eviction_queue_.size() > 1; eviction_queue_.pop_front()) {
    auto& [hash, oldest] = *eviction_queue_.front();
    if (oldest.is_recently_used || &oldest == &cache_entry) {
      oldest.is_recently_used = false;
      eviction_queue_.push_back(eviction_queue_.front());
      continue;
    }
    if (oldest.compiled && oldest.is_expensive) evicted_abis.emplace_back(hash, *oldest.compiled);
    used_bytes_ -= oldest.bytes;
    oldest = {.abi = oldest.abi};
    ++evictions_since_sweep_;
  }
  if (evictions_since_sweep_ > entries_.size() / 8) {
    std::erase_if(entries_, [](const auto& node) { return node.second.bytes == 0 && node.second.abi.expired(); });
    evictions_since_sweep_ = 0;
  }
  lock.unlock();  // A slow disk must not block the threads that only use memory.
  for (const auto& [hash, evicted] : evicted_abis) disk_cache_.store_compiled_abi(hash, evicted);
}

}  // namespace windlass::abi
