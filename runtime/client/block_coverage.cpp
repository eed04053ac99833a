#include "runtime/client/block_coverage.hpp"

#include <algorithm>

namespace windlass::client {
namespace {

std::optional<std::uint32_t> find_oldest_block(index_view& index, const index_snapshot& snapshot) {
  const auto entry = index.find_entry(snapshot.removed_through_id + 1);
  return entry ? std::optional{entry->get_positions().front().block_num} : std::nullopt;
}

}  // namespace

std::uint32_t find_first_block(index_view& index, const index_snapshot& snapshot) {
  if (!snapshot.is_adopted) return snapshot.first_block;
  if (snapshot.removed_count > 0) return 1;
  return std::min(snapshot.first_block, find_oldest_block(index, snapshot).value_or(UINT32_MAX));
}

std::uint32_t find_trimmed_block(index_view& index, const index_snapshot& snapshot) {
  if (snapshot.removed_count == 0) return 0;
  auto block_num = snapshot.last_trimmed.value_or({}).block_id.transform(get_block_num);
  // parser2 replays dead letters without marking them, so its last entry may not have its highest block.
  if (!block_num || (snapshot.is_adopted && *block_num < snapshot.first_block))
    block_num = find_oldest_block(index, snapshot);
  return std::min(block_num.value_or(snapshot.head_block),
                  snapshot.forks->find_deepest_after(snapshot.removed_through_id - 1).block_num);
}

}  // namespace windlass::client
