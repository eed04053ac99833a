// Reads the events after a cursor, with the chosen finality and filters. `tail`, `subscribe`, `serve` and the library
// all use it.
#pragma once

#include "runtime/client/cursor_tracker.hpp"
#include "runtime/client/page_cache.hpp"

namespace windlass::client {

/// The part of the stream that a reader still needs.
struct retention {
  entry_number after_id = 0;
  /// Set if the reader cannot pass the next entry until the index has caught up to this block.
  std::optional<std::uint32_t> held_until_block;
  /// Changes whenever the cursor is resolved. An `after_id` of an earlier resolution may refer to another stream.
  std::uint64_t resolution = 0;

  bool operator==(const retention&) const = default;
};

class cursor_reader {
 public:
  struct options {
    finality mode = finality::head;
    std::vector<filter> filters;
    /// Optional. The reader then has its own connection only while the cache lacks its entries.
    page_cache* cache = nullptr;
    /// The caller applies `get_retention` to a consumer group.
    bool is_retaining = false;
  };
  enum class status : std::uint8_t {
    reading,   ///< More events may be available immediately.
    idle,      ///< Call `wait_for_update`, or with a cache wait until `cancellation` is woken.
    finished,  ///< Every event of a completed job has been read.
  };
  /// Called for the first read, and again after each error.
  using index_factory = std::function<std::unique_ptr<index_view>()>;

  cursor_reader(index_factory open_index, options reader_options, cancellation_ptr cancellation);
  cursor_reader(model::redis_options redis_options, redis::key_set keys, options reader_options,
                const cancellation_ptr& cancellation);
  cursor_reader(const cursor_reader&) = delete;
  cursor_reader& operator=(const cursor_reader&) = delete;
  ~cursor_reader();

  /// For finding the first cursor. Call `disconnect` after an error.
  index_view& get_index();
  /// Must be called before reading. The cursor is resolved by the next `peek_event`.
  void set_cursor(chain_cursor position);
  void disconnect();

  /// Returns the next event, which is valid until the next call. Returns null after each page, and then `get_status`
  /// tells how to continue. After a Redis outage has been thrown, the next call reconnects and resumes.
  const event* peek_event();
  /// Moves the cursor past the event that `peek_event` returned.
  void consume_event();
  /// The cursor that `consume_event` would result in.
  chain_cursor get_next_cursor() const;
  entry_number get_next_entry_id() const;
  status get_status() const { return status_; }
  /// Blocks until the index may have changed, for at most a second.
  void wait_for_update();

  const chain_cursor& get_cursor() const { return tracker_.get_cursor(); }
  /// Unset while the cursor is not resolved, or its fork event has not been consumed.
  std::optional<retention> get_retention() const;
  std::uint32_t get_head_block() const { return snapshot_ ? snapshot_->head_block : 0; }
  /// The number of events that were passed, including those that did not match the filters.
  std::uint64_t get_event_count() const { return event_count_; }

 private:
  const event* find_event();
  const event* find_event_in_page();
  bool matches_filters(std::size_t index);
  void pass_unmatched_entries();
  void step_to_next_event();
  void resolve();
  bool should_resolve() const;
  void load_page();
  bool load_cached_page();
  void set_page(page_ptr page);
  void on_no_entries();
  void release_connection();

  index_factory open_index_;
  options options_;
  cancellation_ptr cancellation_;
  std::vector<field_signature> filter_signatures_;
  entry_reader filter_matcher_;
  std::optional<page_cache::registration> registration_;
  std::unique_ptr<index_view> index_;

  cursor_tracker tracker_;
  bool is_resolved_ = false;
  std::optional<std::uint32_t> awaited_block_;  ///< See `cursor_location`.
  retention retention_;
  std::int64_t verified_removed_count_ = 0;
  snapshot_ptr snapshot_;
  status status_ = status::reading;
  std::uint64_t cache_version_ = 0;  ///< At the start of the last `peek_event`.
  std::uint64_t event_count_ = 0;

  std::optional<cursor_location> rollback_;  ///< Its fork event is the next event.
  event fork_event_;
  page_ptr page_;
  std::span<const field_signature> page_signatures_;  ///< Empty unless the page is shared.
  std::size_t event_index_ = 0;
  bool is_waiting_for_finality_ = false;
};

}  // namespace windlass::client
