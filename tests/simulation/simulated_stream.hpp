// The stream of a simulated Redis, with its consumer groups.
#pragma once

#include "runtime/client/event_page.hpp"
#include "runtime/model/checkpoint_record.hpp"
#include "tests/support/chain.hpp"

namespace windlass::test {

/// Immutable, so that backups can share it.
class stream_entry {
 public:
  stream_entry(client::entry_number entry_id, std::uint64_t first_ordinal, std::string_view payload,
               const model::checkpoint_record& checkpoint);

  std::uint32_t get_block_num() const { return events.front().block_num; }
  digest get_block_id() const { return get_page()->get_positions().front().block_id; }
  /// Returns a page that contains only this entry.
  const client::page_ptr& get_page() const;

  client::entry_number id;
  std::uint64_t ordinal;                   ///< The number of events that were published before this entry.
  std::uint64_t serial = ++created_count;  ///< Unlike `id`, it is not reused after a restore.
  redis::reply reply;                      ///< An item of an XRANGE reply.
  std::vector<event_summary> events;

 private:
  static inline std::uint64_t created_count = 0;
  digest chain_id_;
  mutable client::page_ptr page_;
};

using entry_ptr = std::shared_ptr<const stream_entry>;

struct simulated_stream {
  client::entry_number get_last_id() const { return entries.empty() ? 0 : entries.back()->id; }
  /// Returns the id that `XADD *` generates.
  client::entry_number make_next_id(std::int64_t unix_ms) const {
    return std::max(static_cast<client::entry_number>(unix_ms) << 64U, get_last_id() + 1);
  }
  /// Returns the entries after `after_id` that have not been trimmed.
  std::span<const entry_ptr> get_entries_after(client::entry_number after_id) const;
  /// Returns the number of events in the entries from `first_index` on.
  std::uint64_t count_events_from(std::size_t first_index) const;
  /// Returns the index of the first entry that a group needs.
  std::size_t find_needed_index() const;

  std::vector<entry_ptr> entries;  ///< Includes the trimmed entries, for the checks.
  std::size_t removed_count = 0;
  /// The position of the consumer without a cursor. Its group is recreated immediately after a loss.
  std::size_t delivered_count = 0;
  /// The last-delivered ids of the other groups.
  std::map<std::string, client::entry_number> groups;
};

}  // namespace windlass::test
