#include "tests/simulation/simulated_index_view.hpp"

#include <ranges>

namespace windlass::test {

void simulated_index_view::begin_command() {
  before_command_();
  if (redis_restart_count_ != environment_.redis_restart_count)
    throw operation_error{error_kind::redis_unreachable, "connection reset"};
}

void simulated_index_view::read_forks() {
  const std::pair version{redis_.forks.size(), redis_.forks.empty() ? 0 : redis_.forks.back().id};
  if (forks_ && version == forks_version_) return;
  forks_version_ = version;
  forks_ = std::make_shared<const client::fork_table>(
      environment_.bug == injected_bug::fork_list_ignored ? std::vector<client::fork_table::fork>{} : redis_.forks);
}

client::snapshot_ptr simulated_index_view::read_snapshot() {
  begin_command();
  read_forks();
  if (environment_.bug == injected_bug::late_checkpoint_read) begin_command();

  const auto& stream = redis_.stream;
  const auto removed_count = environment_.bug == injected_bug::trims_unchecked ? 0 : stream.removed_count;
  const auto remaining = stream.get_entries_after(0);
  return std::make_shared<const client::index_snapshot>(client::index_snapshot::inputs{
      .chain_id = environment_.decoder.settings.chain_id,
      .checkpoint = redis_.checkpoint,
      .stream = {.last_id = client::format_entry_id(stream.get_last_id()),
                 .length = static_cast<std::int64_t>(stream.entries.size() - removed_count),
                 .removed_count = static_cast<std::int64_t>(removed_count),
                 .first_id = remaining.empty() ? std::nullopt : std::optional{remaining.front()->id}},
      .last_trimmed = redis_.last_trimmed,
      .forks = forks_});
}

client::page_ptr simulated_index_view::find_entry(client::entry_number first_id) {
  begin_command();
  const auto entries = redis_.stream.get_entries_after(first_id == 0 ? 0 : first_id - 1);
  return entries.empty() ? nullptr : entries.front()->get_page();
}

client::entry_number simulated_index_view::find_entry_before_block(std::uint32_t block_num) {
  begin_command();
  for (const auto& entry : redis_.stream.get_entries_after(0) | std::views::reverse)
    if (entry->get_block_num() < block_num) return entry->id;
  return 0;
}

std::optional<digest> simulated_index_view::find_recent_block_id(std::uint32_t block_num) {
  begin_command();
  const auto block = std::ranges::find(redis_.blocks, block_num, &model::block_position::num);
  return block == redis_.blocks.end() ? std::nullopt : std::optional{block->id};
}

auto simulated_index_view::read_page(client::entry_number after_id, bool, std::size_t) -> page_result {
  begin_command();
  std::vector<redis::reply> replies;
  const auto max_count = 1 + get_random_below(environment_.random, 20);
  for (const auto& entry : redis_.stream.get_entries_after(after_id) | std::views::take(max_count))
    replies.push_back(entry->reply);
  auto snapshot = read_snapshot();
  if (replies.empty()) return {.snapshot = std::move(snapshot)};
  return {.page = std::make_shared<const client::event_page>(after_id, client::entry_list{replies}, snapshot->chain_id),
          .snapshot = snapshot};
}

}  // namespace windlass::test
