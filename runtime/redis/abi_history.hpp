// A chain's ABI history, combined from scans, imports and the irreversible blocks of its live index.
#pragma once

#include "runtime/model/recovery_plan.hpp"
#include "runtime/redis/abi_store.hpp"

namespace windlass::redis {

/// A range of blocks for which every ABI change is stored.
struct covered_range {
  std::uint32_t first_block = 0;
  std::uint32_t last_block = 0;
  bool starts_with_snapshot = false;

  bool operator==(const covered_range&) const = default;
};

class abi_history {
 public:
  /// Ignores history that was stored for another `environment`. The live index itself passes false for
  /// `include_live_index`.
  abi_history(connection& redis, const key_set& keys, std::string environment, bool include_live_index);

  /// The covered ranges in ascending order. Adjacent ranges are merged, unless the later one begins with a state
  /// snapshot.
  std::vector<covered_range> get_ranges() const;
  std::optional<covered_range> find_range(std::uint32_t block_num) const;
  /// See `read_versions` for `compact_through`.
  std::vector<stored_version> read_range_versions(const covered_range& range, std::uint32_t compact_through = 0) const;
  /// The catalog is empty and incomplete if no range covers `block_num`.
  model::abi_catalog read_catalog_after(std::uint32_t block_num) const;
  /// The catalog before the first block of `checkpoint`, to which the versions of that index are applied.
  model::abi_catalog read_catalog_before(const model::checkpoint_record& checkpoint) const;
  /// The first block at or after `start_block` that is not covered, or whose changes were pruned.
  std::uint32_t find_first_unknown_block(std::uint32_t start_block) const;

  /// Stores the `new_versions` that a scan has read, and records that `range` is covered.
  void add_scanned_versions(std::span<const model::abi_version> new_versions, const covered_range& range);
  /// Like `add_scanned_versions`, for versions whose ABI bytes are already stored.
  void import_versions(std::span<const stored_version> new_versions, std::span<const covered_range> covered_ranges);

 private:
  command_list make_rescan_commands(const covered_range& range);
  void store_with_ranges(command_list commands, std::span<const covered_range> covered_ranges);

  connection& redis_;
  key_set live_keys_;
  std::string environment_;
  std::vector<covered_range> scanned_ranges_;
  std::optional<covered_range> live_range_;
  bool has_other_environment_ = false;
  std::uint32_t last_saved_block_ = 0;  // The last block that `add_scanned_versions` has covered.
  bool may_have_tombstones_ = true;     // In `key_set::scanned_versions`.
};

/// Returns `base_catalog` with `versions` applied.
model::abi_catalog apply_versions(const model::abi_catalog& base_catalog, std::span<const stored_version> versions);

/// Appends `versions`, the stored versions of the index that `plan` resumes, to `history`. `history` must end before
/// the first block of that index.
void append_stored_versions(model::catalog_history& history, const model::recovery_plan& plan,
                            std::span<const stored_version> versions);

struct loaded_abis {
  model::catalog_history observed;
  model::abi_catalog fetched;
};
/// Loads the ABI catalogs that are needed to execute `plan`.
loaded_abis load_abis(connection& redis, const key_set& keys, const model::recovery_plan& plan);

/// Reads the catalogs after `block_num` from `history` and from the index that `checkpoint` describes.
model::abi_catalogs read_catalogs_after(connection& redis, const key_set& keys, const abi_history& history,
                                        const model::checkpoint_record& checkpoint, std::uint32_t block_num);

}  // namespace windlass::redis
