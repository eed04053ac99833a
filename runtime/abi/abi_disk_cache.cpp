#include "runtime/abi/abi_disk_cache.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "runtime/base/error.hpp"
#include "runtime/base/log.hpp"

namespace windlass::abi {
namespace {

constexpr std::size_t segment_count_max = 16;

std::size_t round_up_to_page(std::size_t bytes) {
  static const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return (bytes + page_bytes - 1) / page_bytes * page_bytes;
}

}  // namespace

void abi_disk_cache::segment::append_image(const digest& hash, std::string_view image) {
  for (std::size_t written_bytes = 0; written_bytes < image.size();) {
    const auto count = pwrite(file.get_descriptor(), image.data() + written_bytes, image.size() - written_bytes,
                              static_cast<off_t>(size + written_bytes));
    file.check_result(count >= 0);
    written_bytes += static_cast<std::size_t>(count);
  }
  extents[hash] = {.offset = size, .size = image.size()};
  size += round_up_to_page(image.size());  // The offset of a mapping must be page-aligned.
}

std::optional<compiled_abi_ptr> abi_disk_cache::segment::read_compiled_abi(extent location) const {
  if (location.size == 0) return compiled_abi_ptr{};
  const auto offset = static_cast<off_t>(location.offset);
  if (location.size <= copied_bytes_max) {
    auto copy = compiled_abi::allocate_image(location.size);
    if (std::cmp_not_equal(pread(file.get_descriptor(), copy.get(), location.size, offset), location.size))
      return std::nullopt;
    return std::make_shared<const compiled_abi>(std::move(copy));
  }
  void* const address = mmap(nullptr, location.size, PROT_READ, MAP_SHARED, file.get_descriptor(), offset);
  if (address == MAP_FAILED) return std::nullopt;
  const auto unmap = [location](void* mapping) { munmap(mapping, location.size); };
  return std::make_shared<const compiled_abi>(std::shared_ptr<const void>{address, unmap});
}

void abi_disk_cache::store_compiled_abi(const digest& hash, const compiled_abi_ptr& compiled) {
  const auto image = compiled ? compiled->get_image() : std::string_view{};
  const std::lock_guard lock{mutex_};
  if (std::ranges::any_of(segments_, [&](const segment& candidate) { return candidate.extents.contains(hash); }))
    return;
  const auto is_full = [&](const segment& candidate) {
    return candidate.size + image.size() > budget_bytes_ / segment_count_max ||
           candidate.extents.size() == limits::abi_disk_cache_entries / segment_count_max;
  };
  const auto result = try_invoke([&] {
    if (segments_.empty() || is_full(segments_.back())) segments_.emplace_back();
    if (segments_.size() > segment_count_max) segments_.pop_front();
    segments_.back().append_image(hash, image);
  });
  if (!result && !has_write_failed_)
    log::channel{"abi"}.warn("abi_disk_cache_failed",
                             "{}. Until then, evicted ABIs are compiled again, which is slower",
                             result.error().message);
  has_write_failed_ = has_write_failed_ || !result;
}

std::optional<compiled_abi_ptr> abi_disk_cache::load_compiled_abi(const digest& hash) const {
  const std::lock_guard lock{mutex_};
  for (const auto& candidate : segments_)
    if (const auto found = candidate.extents.find(hash); found != candidate.extents.end())
      return candidate.read_compiled_abi(found->second);
  return std::nullopt;
}

}  // namespace windlass::abi
