// Checks what one consumer with a cursor receives against the chain. Each violation is thrown as an `internal` error.
#pragma once

#include "tests/simulation/environment.hpp"

namespace windlass::test {

class consumer_checker {
 public:
  consumer_checker(const environment& shared_environment, client::finality mode, bool has_action_filter,
                   const client::chain_cursor& start);

  /// The event must directly follow the previous one on its branch, which rules out gaps, repeats and missing forks.
  void apply_event(std::string_view json);
  void apply_fork(std::uint32_t last_valid_block);
  /// Checks a cursor that the application stores.
  void apply_cursor(const client::chain_cursor& position);

  /// Whether the consumer has every event that its finality allows it to receive from the index.
  bool has_all_events() const;

 private:
  /// Returns the consumer's last event among the first `event_count` events of `block`, or in an earlier block.
  std::optional<event_ref> find_last_event(const block_node* block, std::size_t event_count = SIZE_MAX) const;
  std::optional<event_ref> get_last_applied_event() const;
  void check_final(const event_ref& event) const;

  const environment& environment_;
  client::finality mode_;
  bool has_action_filter_;
  std::uint32_t start_block_;
  std::optional<event_ref> start_event_;  ///< Set if the consumer starts within a block.
  std::vector<event_ref> applied_events_;
  std::uint32_t irreversible_block_ = 0;
};

/// Returns the reason why Redis does not have enough data to resume at `position`, or an empty string. It uses the
/// chain and the trimmed entries, which the resolver cannot read.
std::string_view find_expiry_cause(const environment& shared_environment, const client::chain_cursor& position);

/// Returns the newest block of the index, or null.
const block_node* find_index_tip(const environment& shared_environment);

}  // namespace windlass::test
