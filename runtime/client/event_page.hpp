// Consecutive stream entries, parsed once so that any number of readers can share them.
#pragma once

#include <list>
#include <mutex>
#include <span>

#include "runtime/client/chain_cursor.hpp"
#include "runtime/client/entry_list.hpp"
#include "runtime/client/entry_reader.hpp"
#include "runtime/client/filter_signature.hpp"

namespace windlass::client {

/// The location of an event in the stream and on the chain.
struct event_position {
  entry_number entry_id = 0;
  digest block_id{};                  ///< For a fork, the id of the first replacement block.
  std::uint32_t block_num = 0;        ///< For a fork, the last block that remains valid.
  std::uint32_t remaining_count = 0;  ///< The number of events of the same block that follow in this page.
  bool is_fork = false;
  bool has_cause = false;  ///< The indexer, not the chain, caused this fork.
  bool ends_block = false;
  bool ends_entry = false;
  bool is_unreadable = false;  ///< Only `entry_id` is valid, and `key` describes the problem.
  std::string_view key;        ///< See `chain_cursor::event_key`.
};

/// Immutable and thread-safe. Omits the dead letters that were replayed through the main stream.
class event_page {
 public:
  /// `entries` are those that follow `after_id`.
  event_page(entry_number after_id, entry_list entries, const digest& chain_id);

  entry_number get_after_id() const { return after_id_; }
  entry_number get_last_id() const { return last_id_; }
  std::uint32_t get_highest_block() const { return highest_block_; }
  std::size_t get_memory_bytes() const;

  /// The three lists have the same length.
  std::span<const event> get_events() const { return events_; }
  std::span<const event_position> get_positions() const { return positions_; }
  std::span<const field_signature> get_signatures() const;  ///< Computed at the first call.

 private:
  void add_event(std::string_view json, event_position position, event_scanner& scanner);
  void add_unreadable_entry(entry_number entry_id, std::string cause);

  digest chain_id_;
  entry_number after_id_, last_id_;
  std::uint32_t highest_block_ = 0;
  model::encoded_events encoded_;
  std::list<std::string> texts_;  ///< Owns the text that is not part of `encoded_`.
  std::vector<event> events_;
  std::vector<event_position> positions_;
  mutable std::once_flag signatures_flag_;
  mutable std::vector<field_signature> signatures_;
};

using page_ptr = std::shared_ptr<const event_page>;

}  // namespace windlass::client
