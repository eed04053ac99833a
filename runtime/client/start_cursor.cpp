#include "runtime/client/start_cursor.hpp"

#include <algorithm>

#include "runtime/client/block_coverage.hpp"
#include "runtime/client/cursor_tracker.hpp"

namespace windlass::client {
namespace {

/// Returns a cursor before `block_num`, or after the trimmed blocks if those include it.
chain_cursor make_untrimmed_cursor(const index_snapshot& snapshot, std::uint32_t block_num,
                                   std::uint32_t trimmed_block) {
  auto position = make_start_cursor(snapshot.scope, std::max(block_num, trimmed_block + 1));
  position.start_block = std::clamp(snapshot.irreversible_block + 1, block_num, position.start_block);
  return position;
}

chain_cursor find_oldest_cursor(index_view& index, const index_snapshot& snapshot, finality mode) {
  const auto first_block = find_first_block(index, snapshot);
  const auto trimmed_block = find_trimmed_block(index, snapshot);
  auto position = make_untrimmed_cursor(snapshot, first_block, trimmed_block);
  if (trimmed_block < first_block) return position;

  // The remaining events of a partially trimmed block are included unless that block is or may be orphaned.
  const auto entry = index.find_entry(snapshot.removed_through_id + 1);
  if (!entry) return position;
  const auto& first = entry->get_positions().front();
  const auto last_valid_block = std::min(snapshot.forks->find_deepest_after(first.entry_id).block_num,
                                         mode == finality::head ? UINT32_MAX : snapshot.irreversible_block);
  if (first.is_fork || first.block_num != trimmed_block || first.block_num > last_valid_block) return position;
  position.start_block = trimmed_block;
  if (trimmed_block <= snapshot.irreversible_block) position.irreversible_block = trimmed_block;
  move_to_event(position, first, false);
  return position;
}

/// The cursor names the last entry's block, so that a later fork below the head is detected.
chain_cursor find_end_cursor(index_view& index, const index_snapshot& snapshot) {
  auto position = make_start_cursor(snapshot.scope, snapshot.head_block + 1);
  const auto entry = index.find_entry(snapshot.last_id);
  std::optional<event_position> last;
  if (entry && entry->get_last_id() == snapshot.last_id) {
    last = entry->get_positions().back();
  } else if (const auto& trimmed = snapshot.last_trimmed;
             trimmed && trimmed->block_id && trimmed->id == snapshot.last_id) {
    const bool is_fork = snapshot.forks->find_deepest_after(trimmed->id - 1).id == trimmed->id;
    last = {.entry_id = trimmed->id,
            .block_id = *trimmed->block_id,
            .block_num = get_block_num(*trimmed->block_id) - (is_fork ? 1 : 0),
            .is_fork = is_fork,
            .ends_block = snapshot.is_head_complete,
            .ends_entry = true};
  }
  // An entry below the first block may belong to an earlier generation.
  if (!last || last->block_num + 1 < snapshot.first_block) return position;
  move_to_event(position, *last, true);
  position.start_block = last->block_num + 1;
  return position;
}

}  // namespace

chain_cursor find_start_cursor(index_view& index, start_point start, finality mode) {
  using enum start_point::origin;
  const auto snapshot = index.read_snapshot();
  if (start.from == block && start.block_num != 0) return make_start_cursor(snapshot->scope, start.block_num);
  if (!snapshot->is_ready) return make_start_cursor(snapshot->scope, 0);
  if (start.from == block || start.from == oldest) return find_oldest_cursor(index, *snapshot, mode);
  // The rest of a state snapshot is skipped, because a position within it is lost if its entry has been trimmed.
  if (mode == finality::head)
    return snapshot->is_head_complete ? find_end_cursor(index, *snapshot)
                                      : make_start_cursor(snapshot->scope, snapshot->head_block + 1);
  return make_untrimmed_cursor(*snapshot,
                               std::max(snapshot->irreversible_block + 1, find_first_block(index, *snapshot)),
                               find_trimmed_block(index, *snapshot));
}

chain_cursor find_cursor_after_entry(index_view& index, entry_number entry_id) {
  const auto snapshot = index.read_snapshot();
  if (!snapshot->is_ready) return make_start_cursor(snapshot->scope, 0);
  const auto entry = index.find_entry(std::max(entry_id, snapshot->removed_through_id) + 1);
  chain_cursor position{.scope = snapshot->scope};
  if (entry && entry->get_last_id() <= snapshot->last_id)
    move_to_event(position, entry->get_positions().front(), false);
  else
    position = find_end_cursor(index, *snapshot);
  if (position.block_id) position.start_block = std::min(find_first_block(index, *snapshot), position.block_num + 1);
  return position;
}

}  // namespace windlass::client
