#include "runtime/client/cursor_tracker.hpp"

#include <algorithm>

namespace windlass::client {

cursor_tracker::cursor_tracker(finality mode, chain_cursor position, bool is_seeking)
    : mode_{mode}, cursor_{std::move(position)}, is_seeking_{is_seeking} {
  if (cursor_.block_id && !cursor_.is_fork) recent_blocks_.push_back({cursor_.block_num, *cursor_.block_id});
}

auto cursor_tracker::classify_event(const event_position& next, const index_snapshot& snapshot) -> action {
  if (next.is_unreadable)
    throw operation_error{error_kind::data_missing, "entry {} of the stream is unreadable: {}",
                          format_entry_id(next.entry_id), next.key};
  if (next.is_fork) return classify_fork(next, snapshot);
  if (is_seeking_) {
    if (next.block_num < cursor_.block_num) return action::skip;
    is_seeking_ = next.key != cursor_.event_key;
    if (is_seeking_ && (next.ends_block || next.block_num > cursor_.block_num)) throw_event_not_found(snapshot);
    if (is_seeking_) return action::skip;
    if (cursor_.offset == chain_cursor::boundary::after_event) {
      advance(next, snapshot);
      return action::skip;
    }
  }
  if (next.block_num < cursor_.get_resume_block()) return skip_event(next);
  if (mode_ == finality::head) return action::deliver;
  if (snapshot.forks->find_deepest_after(next.entry_id).block_num < next.block_num) return skip_event(next);
  if (next.block_num <= snapshot.irreversible_block) return action::deliver;
  raise_irreversible_block(snapshot.irreversible_block);
  return action::wait;
}

auto cursor_tracker::classify_fork(const event_position& fork, const index_snapshot& snapshot) -> action {
  // Whether a fork with a cause changes anything is known only once the index has reached the cursor's block again.
  const bool is_below_cursor = cursor_.block_id && fork.block_num < cursor_.block_num;
  if (fork.block_num < cursor_.irreversible_block || (is_below_cursor && (fork.has_cause || is_seeking_))) {
    if (snapshot.forks->find_deepest_after(fork.entry_id - 1).block_num > fork.block_num)
      throw operation_error{error_kind::data_missing, "the fork in entry {} is missing from the index's fork list",
                            format_entry_id(fork.entry_id)};
    return action::resolve;
  }
  if (is_seeking_) throw_event_not_found(snapshot);
  include_replaced_blocks(cursor_, fork.block_num);
  // A cursor before a fork entry has the fork's block number, but its consumer has the events that the fork rolls back.
  const bool is_before_fork = cursor_.is_fork && cursor_.offset == chain_cursor::boundary::before_event;
  const bool is_relevant = cursor_.block_id && (!fork.has_cause || is_before_fork);
  return mode_ == finality::head && is_relevant ? action::deliver : skip_event(fork);
}

/// The hint follows skipped entries too, because the indexer may trim them.
auto cursor_tracker::skip_event(const event_position& next) -> action {
  if (next.ends_entry) cursor_.hint = {next.entry_id, get_block_tag(next.block_id), true};
  return action::skip;
}

void cursor_tracker::advance(const event_position& next, const index_snapshot& snapshot) {
  move_past_event(cursor_, next, snapshot);
  if (next.is_fork) {
    while (!recent_blocks_.empty() && recent_blocks_.back().num > next.block_num) recent_blocks_.pop_back();
  } else if (recent_blocks_.empty() || recent_blocks_.back().num != next.block_num) {
    recent_blocks_.push_back({next.block_num, next.block_id});
    while (recent_blocks_.size() > 1 &&
           (recent_blocks_[1].num <= cursor_.irreversible_block || recent_blocks_.size() > limits::reversible_blocks))
      recent_blocks_.pop_front();
  }
}

chain_cursor cursor_tracker::get_cursor_after(const event_position& next, const index_snapshot& snapshot) const {
  auto position = cursor_;
  move_past_event(position, next, snapshot);
  return position;
}

void cursor_tracker::move_past_event(chain_cursor& position, const event_position& next,
                                     const index_snapshot& snapshot) const {
  move_to_event(position, next, true);
  position.scope = snapshot.scope;
  const auto last_valid_block = std::min(next.block_num, snapshot.forks->find_deepest_after(next.entry_id).block_num);
  position.irreversible_block =
      std::max(position.irreversible_block, std::min(snapshot.irreversible_block, last_valid_block));
  if (!next.is_fork) return;
  // A rebuilt index may have no id for the fork's replacement block, but it has one for a block with events.
  const auto replaced = std::ranges::upper_bound(recent_blocks_, next.block_num, {}, &model::block_position::num);
  if (replaced == recent_blocks_.begin()) return;
  position.block_num = replaced[-1].num;
  position.block_id = replaced[-1].id;
  position.is_fork = false;
}

void cursor_tracker::on_stream_end(const index_snapshot& snapshot) {
  if (is_seeking_ && snapshot.is_head_complete) throw_event_not_found(snapshot);
  if (is_seeking_) return;
  cursor_.scope = snapshot.scope;
  raise_irreversible_block(snapshot.irreversible_block);
}

void cursor_tracker::raise_irreversible_block(std::uint32_t block_num) {
  cursor_.irreversible_block = std::max(cursor_.irreversible_block, block_num);
}

void cursor_tracker::throw_event_not_found(const index_snapshot& snapshot) const {
  if (snapshot.removed_count > 0)
    throw operation_error{error_kind::cursor_expired, "events of block {} have been trimmed from the stream. {}",
                          cursor_.block_num, describe_finality(cursor_)};
  throw operation_error{error_kind::cursor_mismatch, "block {} of this index does not contain the cursor's event. {}",
                        cursor_.block_num, describe_finality(cursor_)};
}

void include_replaced_blocks(chain_cursor& position, std::uint32_t last_valid_block) {
  if (!position.block_id)
    position.block_num = std::min(position.block_num, std::max(last_valid_block, position.get_floor_block()));
}

void move_to_event(chain_cursor& position, const event_position& target, bool is_after) {
  using enum chain_cursor::boundary;
  position.block_num = target.block_num;
  position.block_id = target.block_id;
  position.is_fork = target.is_fork;
  position.offset = !is_after ? before_event : target.ends_block || target.is_fork ? after_block : after_event;
  position.event_key = position.offset == after_block ? std::string_view{} : target.key;
  position.hint = {target.entry_id, get_block_tag(target.block_id), is_after && target.ends_entry};
  if (target.is_fork) position.start_block = std::min(position.start_block, target.block_num + 1);
}

}  // namespace windlass::client
