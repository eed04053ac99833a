// Read access to an index. Redis and the simulation implement it.
#pragma once

#include "runtime/client/event_page.hpp"
#include "runtime/client/index_snapshot.hpp"

namespace windlass::client {

/// The index can change between any two calls. After an error, the object must be discarded.
class index_view {
 public:
  struct page_result {
    page_ptr page;          ///< Null at the end of the stream.
    snapshot_ptr snapshot;  ///< Read after the page.
  };

  index_view() = default;
  index_view(const index_view&) = delete;
  index_view& operator=(const index_view&) = delete;
  virtual ~index_view() = default;

  /// Consecutive snapshots share `forks` unless the fork list has changed.
  virtual snapshot_ptr read_snapshot() = 0;
  /// Returns the first entry at or after `first_id` that has readable events, or null.
  virtual page_ptr find_entry(entry_number first_id) = 0;
  /// Returns the last entry after which the head is below `block_num`, or 0.
  virtual entry_number find_entry_before_block(std::uint32_t block_num) = 0;
  /// Knows the last irreversible block and all later ones.
  virtual std::optional<digest> find_recent_block_id(std::uint32_t block_num) = 0;

  /// Reads about `target_bytes` of the entries after `after_id`. With `should_block`, waits briefly for an entry.
  virtual page_result read_page(entry_number after_id, bool should_block, std::size_t target_bytes) = 0;
  /// Returns when an entry follows `after_id`, or after a short timeout.
  virtual void wait_for_entry(entry_number after_id) = 0;
};

}  // namespace windlass::client
