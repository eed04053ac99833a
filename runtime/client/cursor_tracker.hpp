// Decides which events of the stream a consumer with a cursor receives, and advances that cursor. It has no socket or
// clock, so the simulation drives it too.
#pragma once

#include <deque>

#include "runtime/client/event_page.hpp"
#include "runtime/client/index_snapshot.hpp"

namespace windlass::client {

/// Events must be passed in stream order, from the position that `resolve_cursor` returned. Each snapshot must have
/// the history in which the cursor was resolved, and must not be older than the event.
class cursor_tracker {
 public:
  enum class action : std::uint8_t {
    deliver,  ///< Call `advance` once the event has been handled.
    skip,
    wait,     ///< The event is not final. Pass it again with a later snapshot.
    resolve,  ///< The blocks up to the cursor are being published again. Call `resolve_cursor` again.
  };

  /// With `is_seeking`, the stream position precedes the cursor's event within its block.
  cursor_tracker(finality mode, chain_cursor position, bool is_seeking);

  /// Throws if the events after the cursor cannot be identified.
  action classify_event(const event_position& next, const index_snapshot& snapshot);
  void advance(const event_position& next, const index_snapshot& snapshot);
  /// Returns the cursor that `advance` would result in.
  chain_cursor get_cursor_after(const event_position& next, const index_snapshot& snapshot) const;
  /// Every entry of `snapshot` has been passed.
  void on_stream_end(const index_snapshot& snapshot);

  const chain_cursor& get_cursor() const { return cursor_; }

 private:
  action classify_fork(const event_position& fork, const index_snapshot& snapshot);
  action skip_event(const event_position& next);
  void move_past_event(chain_cursor& position, const event_position& next, const index_snapshot& snapshot) const;
  void raise_irreversible_block(std::uint32_t block_num);
  [[noreturn]] void throw_event_not_found(const index_snapshot& snapshot) const;

  finality mode_;
  chain_cursor cursor_;
  bool is_seeking_;
  /// The passed blocks that a fork can leave as the consumer's newest one.
  std::deque<model::block_position> recent_blocks_;
};

/// A consumer that has no event yet and started above the trimmed reversible blocks also receives their replacements.
void include_replaced_blocks(chain_cursor& position, std::uint32_t last_valid_block);

/// Moves `position` to the given side of an event.
void move_to_event(chain_cursor& position, const event_position& target, bool is_after);

}  // namespace windlass::client
