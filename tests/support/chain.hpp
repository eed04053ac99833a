// A simulated chain with seeded traffic. Its expected events are computed independently of the decoder.
#pragma once

#include <map>
#include <random>

#include "tests/support/blocks.hpp"

namespace windlass::test {

using random_engine = std::mt19937_64;

/// Returns a number from 0 to `bound` - 1. The standard distributions are not used because they differ between
/// libraries, and a seed must give the same result on every platform.
inline std::uint32_t get_random_below(random_engine& random, std::size_t bound) {
  return static_cast<std::uint32_t>(random() % bound);
}

/// The contracts `alpha`, `beta` and `gamma` change their ABIs frequently. Each ABI gives the single field a different
/// name, so decoding with the wrong ABI is detectable. A copy of the chain saves a branch for later use.
class chain {
 public:
  struct options {
    std::uint64_t seed = 1;
    std::uint32_t first_block = 1;  ///< This block contains the state snapshot.
    std::uint32_t finality_lag = 8;
  };
  explicit chain(options chain_options);
  chain() : chain{options{}} {}

  /// Adds blocks of random traffic: some are empty, some change an ABI between actions, some have failed transactions.
  void produce_blocks(std::uint32_t block_count = 1);
  /// Adds a block with custom `content`, for which `get_expected_events` returns no events.
  void add_block(const block_content& content);
  /// Removes the newest `block_count` blocks, as a fork does.
  void roll_back(std::uint32_t block_count);

  const replay::stored_block& get_head() const { return *records_.back().block; }
  replay::block_ptr get_block(std::uint32_t block_num) const {
    return records_.at(block_num - get_first_block()).block;
  }
  std::uint32_t get_first_block() const { return options_.first_block; }
  /// Returns the highest block that has become irreversible on any branch.
  std::uint32_t get_irreversible_block() const { return irreversible_block_; }
  /// Switches `model` to this branch.
  void copy_to_model(replay::chain_model& model) const;

  /// Returns the events of the blocks `from` to `to` inclusive, in the format of `event_summary::text`.
  std::vector<std::string> get_expected_events(std::uint32_t from = 0, std::uint32_t to = UINT32_MAX) const;

  digest id = compute_sha256("a simulated chain");

 private:
  using abi_versions = std::map<name, std::uint32_t>;
  struct block_record {
    replay::block_ptr block;
    abi_versions abis;  // The versions at the end of the block.
    std::vector<std::string> events;
  };
  class block_generator;

  void append_block(const block_content& content, abi_versions abis, std::vector<std::string> events);

  options options_;
  std::shared_ptr<random_engine> random_;  // Shared with copies, so that their blocks differ.
  std::uint32_t first_slot_;
  std::uint32_t irreversible_block_ = 0;
  std::vector<block_record> records_;
};

struct event_summary {
  /// The event id without the chain prefix, then the value, ` error` if decoding failed, and ` last` if the event is
  /// the last of its block.
  std::string text;
  std::uint32_t block_num = 0;  ///< For a fork event, the last block that is not rolled back.
  bool is_fork = false;
  std::string cause;
  bool is_abi_guessed = false;
};
/// Throws unless `json` is valid.
event_summary summarize_event(std::string_view json);

/// The state of a consumer that applies every event and rolls back on every fork event.
class consumer_model {
 public:
  void apply_event(const event_summary& event);
  /// Describes the first difference from `expected`, or a spurious fork event. Returns an empty string if there is
  /// neither.
  std::string describe_mismatch(const std::vector<std::string>& expected) const;

  std::vector<event_summary> retained_events;
  std::vector<event_summary> forks;

 private:
  std::string spurious_fork_;
};

}  // namespace windlass::test
