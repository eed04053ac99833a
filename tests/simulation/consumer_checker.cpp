#include "tests/simulation/consumer_checker.hpp"

#include <ranges>

namespace windlass::test {
namespace {

using boundary = client::chain_cursor::boundary;

std::string_view describe_event(const std::optional<event_ref>& event) {
  return event ? event->get_text() : "no event";
}

/// Returns the first event after a cursor that is within a block.
std::optional<event_ref> find_next_event(const block_tree& blocks, const client::chain_cursor& position) {
  if (position.offset == boundary::after_block) return std::nullopt;
  auto event = blocks.get_event(position.event_key);
  if (position.offset == boundary::after_event) ++event.index;
  return event;
}

/// Returns the newest event of the index's branch that has been trimmed and not published again.
std::optional<event_ref> find_last_trimmed_event(const environment& shared_environment) {
  const auto& stream = shared_environment.redis.stream;
  auto last_valid_block = UINT32_MAX;
  for (auto index = stream.entries.size(); index-- > 0;) {
    const auto& event = stream.entries[index]->events.back();
    if (event.is_fork)
      last_valid_block = std::min(last_valid_block, event.block_num);
    else if (index < stream.removed_count && event.block_num <= last_valid_block)
      return shared_environment.blocks.get_event(event.text);
  }
  return std::nullopt;
}

/// Returns the highest block of the index's branch that the trimmed entries span, whether or not it has events.
std::uint32_t find_last_trimmed_block(const environment& shared_environment) {
  const auto& stream = shared_environment.redis.stream;
  if (stream.removed_count == 0) return 0;
  const auto entries = std::span{stream.entries}.subspan(stream.removed_count - 1);
  return std::ranges::min(entries | std::views::transform(&stream_entry::get_block_num));
}

bool has_block_id(const simulated_redis& redis, const block_node& block) {
  const auto entries =
      std::span{redis.stream.entries}.subspan(std::max<std::size_t>(redis.stream.removed_count, 1) - 1);
  return std::ranges::contains(redis.blocks, block.position) ||
         std::ranges::contains(entries, block.position.id, &stream_entry::get_block_id);
}

}  // namespace

consumer_checker::consumer_checker(const environment& shared_environment, client::finality mode, bool has_action_filter,
                                   const client::chain_cursor& start)
    : environment_{shared_environment},
      mode_{mode},
      has_action_filter_{has_action_filter},
      start_block_{start.block_id || start.start_block == 0 ? start.start_block : start.block_num + 1},
      start_event_{find_next_event(shared_environment.blocks, start)} {
  if (start_event_) start_block_ = start_event_->get_block_num();
}

void consumer_checker::apply_event(std::string_view json) {
  const auto event = environment_.blocks.get_event(summarize_event(json).text);
  if (find_last_event(event.block, event.index + 1) != event)
    fail_simulation("the event {} precedes the start or does not match the filter", event.get_text());
  if (const auto expected = find_last_event(event.block, event.index); expected != get_last_applied_event())
    fail_simulation("the event {} follows {}, expected {}", event.get_text(), describe_event(get_last_applied_event()),
                    describe_event(expected));
  if (event.get_block_num() < irreversible_block_)
    fail_simulation("the event {} is below irreversible_block {}", event.get_text(), irreversible_block_);
  if (mode_ == client::finality::irreversible || event.get_block_num() == irreversible_block_) check_final(event);
  applied_events_.push_back(event);
}

void consumer_checker::apply_fork(std::uint32_t last_valid_block) {
  if (mode_ == client::finality::irreversible) fail_simulation("finality irreversible has delivered a fork event");
  if (last_valid_block < irreversible_block_)
    fail_simulation("a fork to block {} is below irreversible_block {}", last_valid_block, irreversible_block_);
  while (!applied_events_.empty() && applied_events_.back().get_block_num() > last_valid_block)
    applied_events_.pop_back();
  if (last_valid_block >= start_block_) return;
  start_block_ = last_valid_block + 1;
  start_event_.reset();
}

void consumer_checker::apply_cursor(const client::chain_cursor& position) {
  if (start_block_ == 0) start_block_ = position.start_block;
  // A start above the trimmed reversible blocks moves down if a fork replaces them.
  if (applied_events_.empty() && position.start_block < start_block_ && !start_event_)
    start_block_ = std::min(start_block_, std::max(position.block_num + 1, position.start_block));
  if (position.irreversible_block == irreversible_block_) return;
  if (position.irreversible_block < irreversible_block_ ||
      position.irreversible_block > environment_.blocks.last_irreversible.num)
    fail_simulation("irreversible_block has changed from {} to {}, and the chain is final up to block {}",
                    irreversible_block_, position.irreversible_block, environment_.blocks.last_irreversible.num);
  irreversible_block_ = position.irreversible_block;
  // The earlier events are on the same branch.
  const auto end = std::ranges::upper_bound(applied_events_, irreversible_block_, {}, &event_ref::get_block_num);
  if (end != applied_events_.begin()) check_final(end[-1]);
}

bool consumer_checker::has_all_events() const {
  const auto* tip = find_index_tip(environment_);
  auto last_applied_event = get_last_applied_event();
  if (mode_ == client::finality::head) return last_applied_event == find_last_event(tip);
  // The index can be behind the consumer if it ends at `stop.after` and has been restored.
  const auto final_block = std::max(environment_.redis.checkpoint->irreversible,
                                    last_applied_event.transform(&event_ref::get_block_num).value_or(0));
  return last_applied_event == find_last_event(find_ancestor(tip, final_block));
}

std::optional<event_ref> consumer_checker::find_last_event(const block_node* block, std::size_t event_count) const {
  const auto& checkpoint = environment_.redis.checkpoint;
  const auto first_block = start_block_ == 0 && checkpoint ? checkpoint->first_block : start_block_;
  for (; block != nullptr && block->position.num >= first_block; block = block->parent, event_count = SIZE_MAX) {
    const auto first_index = start_event_ && start_event_->block == block ? start_event_->index : 0;
    for (auto index = std::min(event_count, block->events.size()); index-- > first_index;)
      if (!has_action_filter_ || block->events[index].starts_with("a:")) return event_ref{block, index};
  }
  return std::nullopt;
}

std::optional<event_ref> consumer_checker::get_last_applied_event() const {
  return applied_events_.empty() ? std::nullopt : std::optional{applied_events_.back()};
}

void consumer_checker::check_final(const event_ref& event) const {
  const auto& blocks = environment_.blocks;
  if (!is_on_branch(event.block, blocks.get_block(blocks.last_irreversible.id)))
    fail_simulation("the event {} was reported as final, but is not on the final chain", event.get_text());
}

std::string_view find_expiry_cause(const environment& shared_environment, const client::chain_cursor& position) {
  const auto* const tip = find_index_tip(shared_environment);
  if (tip == nullptr) return "";
  const auto& blocks = shared_environment.blocks;
  const auto& stream = shared_environment.redis.stream;
  const auto first_block = shared_environment.redis.checkpoint->first_block;
  const auto floor_block = std::max(position.irreversible_block + 1, position.start_block) - 1;
  const auto* const anchor = position.block_id ? blocks.get_block(*position.block_id) : nullptr;
  const bool is_reversible = anchor != nullptr && position.block_num > floor_block;

  // The block number and the index of the first event that the consumer needs.
  std::pair needed{position.get_resume_block(), std::size_t{0}};
  const auto next_event = find_next_event(blocks, position);
  if (next_event && next_event->get_block_num() == needed.first) needed.second = next_event->index;
  if (anchor != nullptr && position.block_num > position.irreversible_block)
    if (const auto ancestor_num = find_common_ancestor(anchor, tip)->position.num;
        ancestor_num < std::min(position.block_num, tip->position.num))
      needed = {std::max(ancestor_num, floor_block) + 1, 0};

  if (needed.first < first_block) return "expiry: block not indexed";
  if (is_reversible && anchor->position.num < first_block) return "expiry: own block not indexed";
  const auto trimmed_event = find_last_trimmed_event(shared_environment);
  if (trimmed_event && std::pair{trimmed_event->get_block_num(), trimmed_event->index} >= needed)
    return "expiry: event trimmed";

  // No needed event is missing, but the remaining entries may not prove that.
  const auto entry = std::ranges::find_if(stream.entries, [&](const entry_ptr& candidate) {
    return candidate->id == position.hint.id &&
           client::get_block_tag(candidate->get_block_id()) == position.hint.block_tag;
  });
  if (entry != stream.entries.end() && std::cmp_greater_equal(entry + 1 - stream.entries.begin(), stream.removed_count))
    return "";
  const auto trimmed_block = find_last_trimmed_block(shared_environment);
  if (needed.second > 0 && trimmed_event == event_ref{anchor, needed.second - 1}) return "expiry: own event trimmed";
  if (trimmed_block >= needed.first) return "expiry: trimmed blocks not known to be empty";
  const bool is_confirmed =
      is_reversible && is_on_branch(anchor, tip) && has_block_id(shared_environment.redis, *anchor);
  if (is_reversible && !is_confirmed && std::max(trimmed_block + 1, first_block) > floor_block + 1)
    return "expiry: common ancestor unknown";
  return "";
}

const block_node* find_index_tip(const environment& shared_environment) {
  const auto& checkpoint = shared_environment.redis.checkpoint;
  const auto tip = !checkpoint                 ? std::nullopt
                   : checkpoint->partial_block ? checkpoint->partial_block
                                               : checkpoint->block;
  return tip ? shared_environment.blocks.get_block(tip->id) : nullptr;
}

}  // namespace windlass::test
