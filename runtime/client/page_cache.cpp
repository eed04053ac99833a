#include "runtime/client/page_cache.hpp"

#include <algorithm>

namespace windlass::client {
namespace {

constexpr std::size_t deferred_bytes_per_reader = limits::cached_final_bytes / 2 / limits::api_connections;

}  // namespace

page_cache::registration::registration(page_cache& cache, cancellation_ptr cancellation, finality mode)
    : cache_{cache}, cancellation_{std::move(cancellation)}, mode_{mode} {
  const std::lock_guard lock{cache_.registrations_mutex_};
  position_ = cache_.registrations_.insert(cache_.registrations_.end(), this);
  if (mode_ == finality::irreversible) ++cache_.irreversible_reader_count_;
  if (++cache_.reader_count_ == 1) cache_.cancellation_->wake();
}

page_cache::registration::~registration() {
  const std::lock_guard lock{cache_.registrations_mutex_};
  cache_.registrations_.erase(position_);
  if (mode_ == finality::irreversible) --cache_.irreversible_reader_count_;
  --cache_.reader_count_;
}

page_cache::page_cache(model::redis_options redis_options, redis::key_set keys, std::size_t max_bytes)
    : redis_options_{std::move(redis_options)},
      keys_{std::move(keys)},
      max_bytes_{max_bytes},
      thread_{[this](const std::stop_token& stop_token) { run(stop_token); }} {}

auto page_cache::find_page(entry_number after_id) const -> lookup_result {
  const std::lock_guard lock{mutex_};
  if (!snapshot_) return {};
  const auto page = std::ranges::upper_bound(pages_, after_id, {}, &event_page::get_last_id);
  const bool is_cached = page != pages_.end() && (*page)->get_after_id() <= after_id;
  return {.snapshot = snapshot_, .page = is_cached ? *page : nullptr, .is_at_end = after_id == end_id_};
}

std::size_t page_cache::get_cached_bytes() const {
  const std::lock_guard lock{mutex_};
  return cached_bytes_;
}

/// Errors are not reported here: without a snapshot, each reader reads from Redis and gets its own error.
void page_cache::run(const std::stop_token& stop_token) {
  const std::stop_callback on_stop{stop_token, [this] { cancellation_->cancel(); }};
  while (!stop_token.stop_requested()) {
    const auto result = try_invoke([this] {
      while (reader_count_ == 0) cancellation_->wait(-1, 0, std::chrono::hours{1});
      index_reader reader{redis_options_, keys_, cancellation_};
      while (reader_count_ > 0) follow_stream(reader);
    });
    {
      const std::lock_guard lock{mutex_};
      snapshot_.reset();
      pages_.clear();
      cached_bytes_ = 0;
    }
    notify_readers();
    if (!result) ignore_errors([this] { cancellation_->sleep(reconnect_delay); });
  }
}

/// Returns when the cached pages are no longer a contiguous part of the stream, or no longer sufficient.
void page_cache::follow_stream(index_reader& reader) {
  bool has_reversible_pages = irreversible_reader_count_ > 0;
  auto after_id = restart_at_head(reader);
  std::size_t unannounced_bytes = 0;
  for (auto previous = snapshot_; reader_count_ > 0 && (has_reversible_pages || irreversible_reader_count_ == 0);) {
    const auto [page, snapshot] = reader.read_page(after_id, true);
    if (!snapshot->continues(*previous) || !snapshot->has_entries_after(after_id, previous->removed_count)) return;
    after_id = page ? page->get_last_id() : std::max(after_id, previous->last_id);
    has_reversible_pages = has_reversible_pages && irreversible_reader_count_ > 0;
    {
      const std::lock_guard lock{mutex_};
      snapshot_ = snapshot;
      end_id_ = after_id;
      if (page) {
        pages_.push_back(page);
        cached_bytes_ += page->get_memory_bytes();
      }
    }
    if (page) unannounced_bytes += page->get_memory_bytes();
    // Waking a reader costs more than passing it a page, so many readers are woken once for consecutive pages.
    const bool can_defer =
        after_id < snapshot->last_id && unannounced_bytes < reader_count_ * deferred_bytes_per_reader;
    if (!can_defer && (unannounced_bytes > 0 || snapshot->head_block != previous->head_block ||
                       snapshot->irreversible_block != previous->irreversible_block)) {
      notify_readers();
      unannounced_bytes = 0;
    }
    previous = snapshot;
    evict_pages();
  }
}

entry_number page_cache::restart_at_head(index_reader& reader) {
  const auto snapshot = reader.read_snapshot();
  auto after_id = snapshot->last_id;
  if (irreversible_reader_count_ > 0 && snapshot->irreversible_block < snapshot->head_block)
    after_id = std::min(after_id, std::max(reader.find_entry_before_block(snapshot->irreversible_block + 1),
                                           snapshot->removed_through_id));
  {
    const std::lock_guard lock{mutex_};
    snapshot_ = snapshot;
    pages_.clear();
    cached_bytes_ = 0;
    end_id_ = after_id;
  }
  notify_readers();
  return after_id;
}

/// Only this thread modifies the pages, so it reads them without the lock.
void page_cache::evict_pages() {
  auto final_bytes = cached_bytes_;
  if (irreversible_reader_count_ > 0 && cached_bytes_ > limits::cached_final_bytes) {
    final_bytes = 0;
    for (const auto& page : pages_) {
      if (page->get_highest_block() > snapshot_->irreversible_block) break;
      final_bytes += page->get_memory_bytes();
    }
  }
  while (final_bytes > limits::cached_final_bytes || cached_bytes_ > max_bytes_) {
    const auto page = pages_.front();  // Freed after unlocking.
    final_bytes -= std::min(final_bytes, page->get_memory_bytes());
    const std::lock_guard lock{mutex_};
    cached_bytes_ -= page->get_memory_bytes();
    pages_.pop_front();
  }
}

void page_cache::notify_readers() {
  ++version_;
  const std::lock_guard lock{registrations_mutex_};
  for (const auto* const reader : registrations_) reader->cancellation_->wake();
}

}  // namespace windlass::client
