// The producers of the simulated chain: they extend it and fork it, and keep the first node at its head.
#pragma once

#include "tests/simulation/environment.hpp"

namespace windlass::test {

class simulated_network {
 public:
  simulated_network(environment& shared_environment, chain::options chain_options)
      : environment_{shared_environment}, chain_{chain_options} {
    environment_.blocks.add_head(chain_);
  }

  const chain& get_chain() const { return chain_; }
  std::uint32_t get_highest_block_num() const { return highest_block_num_; }

  void extend_chain(std::uint32_t block_count) {
    for (std::uint32_t i = 0; i < block_count; ++i) add_block();
    chain_.copy_to_model(environment_.nodes[0]);
    highest_block_num_ = std::max(highest_block_num_, chain_.get_head().position.num);
    last_irreversible_ = chain_.get_block(chain_.get_irreversible_block())->position;
  }

  /// Returns false if there is no reversible block.
  bool try_fork_chain() {
    const auto reversible_count = chain_.get_head().position.num - last_irreversible_.num;
    if (reversible_count == 0) return false;
    auto previous_branch = chain_;
    if (orphaned_branch_ && environment_.draw_one_in(3) &&
        orphaned_branch_->get_head().position.num >= last_irreversible_.num &&
        orphaned_branch_->get_block(last_irreversible_.num)->position == last_irreversible_) {
      chain_ = *orphaned_branch_;
      environment_.record_coverage("return to an orphaned branch");
    } else {
      chain_.roll_back(1 + get_random_below(environment_.random, reversible_count));
    }
    orphaned_branch_ = std::move(previous_branch);
    // The new head can be lower than the old head, as on a node in the middle of a fork switch.
    do add_block();
    while (chain_.get_irreversible_block() < last_irreversible_.num);
    extend_chain(get_random_below(environment_.random, 4));
    return true;
  }

 private:
  void add_block() {
    chain_.produce_blocks();
    environment_.blocks.add_head(chain_);
  }

  environment& environment_;
  model::block_position& last_irreversible_ = environment_.blocks.last_irreversible;
  chain chain_;
  std::optional<chain> orphaned_branch_;
  std::uint32_t highest_block_num_ = 0;
};

}  // namespace windlass::test
