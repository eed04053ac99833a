// Decides whether an ABI from the chain API is exact, is a guess, or must be fetched again. It uses no socket and no
// clock.
#pragma once

#include <deque>
#include <map>

#include "runtime/model/batch.hpp"

namespace windlass::pipeline {

/// A fetched ABI is a guess up to the API's head. It is exact after that only if every head that the API reported
/// during the fetch is a block of the indexed branch: the API can be on a branch that the indexer never receives.
///
/// The returned `fetched_abis` must be committed with the batch for which the function was called.
class fetched_abi_tracker {
 public:
  fetched_abi_tracker() = default;
  /// `stored` is from `redis::read_fetched_entries`, and `blocks` end at the checkpoint. Without `can_fetch_abis`, an
  /// unverified ABI remains a guess.
  fetched_abi_tracker(model::abi_catalog stored, std::deque<model::block_position> blocks, bool can_fetch_abis);

  /// Call for every batch in the reader's order, before it is decoded.
  model::fetched_abis on_batch(const model::batch& batch, steady::time_point now);
  /// Records the ABIs that were fetched for batch `seq`. That batch can always be decoded with them, at least as a
  /// guess.
  model::fetched_abis on_fetch(std::uint64_t seq, model::fetched_abis fetched,
                               const std::vector<model::block_position>& api_heads, steady::time_point now);
  void on_commit(std::uint64_t batch_count);

  /// Returns the fetched ABIs to decode batch `seq` with.
  const model::abi_catalog& get_catalog(std::uint64_t seq) const;

 private:
  struct unverified_entry {
    model::known_abi stored;
    std::vector<model::block_position> api_heads;  ///< Empty if it can never be verified.
    steady::time_point next_retry_time;
  };

  void on_fork(std::uint64_t seq, std::uint32_t block_num);
  void add_unverified(name account, unverified_entry entry);
  /// Verifies the entries whose API head the reader has reached, and discards the failed entries that are due for a
  /// retry at `retry_time`.
  void verify_entries(steady::time_point retry_time, model::fetched_abis& changes);
  bool is_on_branch(const model::block_position& block) const;

  model::abi_catalog catalog_;
  std::map<std::uint64_t, model::abi_catalog> catalogs_before_forks_;  // Keyed by the next branch's first batch.
  std::deque<model::block_position> recent_blocks_;
  std::map<name, unverified_entry> unverified_;
  std::uint32_t lowest_unverified_head_ = UINT32_MAX;
  bool can_fetch_abis_ = false;

  // The retry delay grows exponentially while the API's results cannot be verified.
  milliseconds retry_delay_{0};
  bool is_retrying_ = false;
};

}  // namespace windlass::pipeline
