// The newest pages of a stream. One thread reads them from Redis for any number of readers.
//
// While a reader needs irreversible events, the cache also keeps the reversible pages. A reader without a subscription
// retains nothing in Redis, so those entries could be trimmed before they are final.
#pragma once

#include <deque>
#include <list>
#include <mutex>
#include <thread>

#include "runtime/client/index_reader.hpp"

namespace windlass::client {

class page_cache {
 public:
  /// Keeps the cache running, and has `cancellation` woken after each update.
  class registration {
   public:
    registration(page_cache& cache, cancellation_ptr cancellation, finality mode);
    registration(const registration&) = delete;
    registration& operator=(const registration&) = delete;
    ~registration();

   private:
    friend class page_cache;
    page_cache& cache_;
    cancellation_ptr cancellation_;
    finality mode_;
    std::list<const registration*>::iterator position_;
  };

  struct lookup_result {
    snapshot_ptr snapshot;   ///< Null while the cache has no connection.
    page_ptr page;           ///< Contains the entry that follows `after_id`.
    bool is_at_end = false;  ///< No entry of `snapshot` follows `after_id`.
  };

  page_cache(model::redis_options redis_options, redis::key_set keys, std::size_t max_bytes);
  page_cache(const page_cache&) = delete;
  page_cache& operator=(const page_cache&) = delete;

  lookup_result find_page(entry_number after_id) const;
  /// Increases with each update.
  std::uint64_t get_version() const { return version_; }
  std::size_t get_cached_bytes() const;

  /// The number of readers that are reading from Redis by themselves. They share a memory budget.
  std::atomic<std::size_t> direct_reader_count = 0;

 private:
  void run(const std::stop_token& stop_token);
  void follow_stream(index_reader& reader);
  entry_number restart_at_head(index_reader& reader);
  void evict_pages();
  void notify_readers();

  model::redis_options redis_options_;
  redis::key_set keys_;
  std::size_t max_bytes_;
  cancellation_ptr cancellation_ = std::make_shared<cancellation_event>();
  std::atomic<std::uint64_t> version_ = 0;

  mutable std::mutex mutex_;
  snapshot_ptr snapshot_;
  std::deque<page_ptr> pages_;  ///< Contiguous.
  entry_number end_id_ = 0;
  std::size_t cached_bytes_ = 0;

  /// A separate lock, so that the woken readers do not wait until all others have been woken.
  std::mutex registrations_mutex_;
  std::list<const registration*> registrations_;
  std::atomic<std::size_t> reader_count_ = 0, irreversible_reader_count_ = 0;

  std::jthread thread_;  ///< Declared last, so that it is joined before the other members are destroyed.
};

}  // namespace windlass::client
