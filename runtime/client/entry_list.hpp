// Collects the events of stream entries while their reply is being parsed, so that no reply object is built.
#pragma once

#include <span>

#include "runtime/client/stream_state.hpp"
#include "runtime/model/encoded_events.hpp"

namespace windlass::client {

/// Ignores the entries after the first `max_page_bytes`. No function throws for invalid input.
class entry_list {
 public:
  struct entry {
    entry_number id = 0;
    /// The entry's events are a range of `events.entries`, which is empty for a replay and for an unreadable entry.
    std::size_t begin_index = 0, end_index = 0;
    std::size_t begin_offset = 0;
    bool is_replay = false;
    std::string error;
  };

  entry_list() = default;
  /// `replies` are the items of an XRANGE reply.
  explicit entry_list(std::span<const redis::reply> replies);

  void add_entry(std::string_view entry_id);
  /// Adds the name or the value of the next field of the last entry.
  void add_field_part(std::string_view text);

  std::vector<entry> entries;
  model::encoded_events events;
  std::size_t input_bytes = 0;

 private:
  void remove_last_events();

  std::optional<std::string> field_name_;
  bool is_full_ = false;
};

}  // namespace windlass::client
