// The blocks of all branches that the chain has had, with their expected events.
#pragma once

#include <unordered_map>

#include "tests/support/chain.hpp"

namespace windlass::test {

struct block_node {
  model::block_position position;
  const block_node* parent = nullptr;
  std::vector<std::string> events;  ///< In the format of `event_summary::text`.
};

struct event_ref {
  std::string_view get_text() const { return block->events.at(index); }
  std::uint32_t get_block_num() const { return block->position.num; }
  bool operator==(const event_ref&) const = default;

  const block_node* block = nullptr;
  std::size_t index = 0;
};

inline std::string_view get_event_key(std::string_view event_text) {
  return event_text.substr(0, event_text.find(' '));
}

/// Returns the newest block of the branch of `tip` whose number is at most `block_num`, or null.
inline const block_node* find_ancestor(const block_node* tip, std::uint32_t block_num) {
  while (tip != nullptr && tip->position.num > block_num) tip = tip->parent;
  return tip;
}

inline bool is_on_branch(const block_node* block, const block_node* tip) {
  return find_ancestor(tip, block->position.num) == block;
}

inline const block_node* find_common_ancestor(const block_node* block, const block_node* tip) {
  while (!is_on_branch(block, tip)) block = block->parent;
  return block;
}

class block_tree {
 public:
  void add_head(const chain& source) {
    const auto& head = source.get_head();
    auto& block = blocks_[head.position.id];
    block = {.position = head.position,
             .parent = head.previous ? get_block(head.previous->id) : nullptr,
             .events = source.get_expected_events(head.position.num)};
    for (std::size_t i = 0; i < block.events.size(); ++i) events_[get_event_key(block.events[i])] = {&block, i};
  }

  const block_node* get_block(const digest& block_id) const { return &blocks_.at(block_id); }
  event_ref get_event(std::string_view event_text) const { return events_.at(get_event_key(event_text)); }

  model::block_position last_irreversible;

 private:
  std::map<digest, block_node> blocks_;
  std::unordered_map<std::string_view, event_ref> events_;
};

}  // namespace windlass::test
