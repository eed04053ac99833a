// Maps each account to the ABI that is active at a given block.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/digest.hpp"
#include "runtime/base/name.hpp"

namespace windlass::model {

inline constexpr digest no_abi{};

/// A packed ABI, as set by `setabi`, and its hash.
struct abi_blob {
  digest hash{};
  std::string packed;
};

using abi_blob_ptr = std::shared_ptr<const abi_blob>;

struct known_abi {
  digest hash = no_abi;
  /// The account's ABI was not observed up to and including this block, so `guessed_hash` is used there.
  std::uint32_t guessed_through_block = 0;
  digest guessed_hash = no_abi;
  /// The ABI was requested, but no source could provide it.
  bool is_unknown = false;
  /// `hash` was fetched, and is not known to come from the indexed branch. See `pipeline::fetched_abi_tracker`.
  bool is_unverified = false;

  bool operator==(const known_abi&) const = default;
};

struct catalog_edit {
  name account{};
  std::optional<known_abi> abi;  ///< `std::nullopt` removes the account.

  bool operator==(const catalog_edit&) const = default;
};

/// An immutable map. Copies and edited versions share their unchanged nodes, so it is cheap to keep a version for the
/// first block of each batch, and to restore an earlier version after a fork.
class abi_catalog {
 public:
  /// Whether an account that is not listed is known to have no ABI.
  bool is_complete = false;

  const known_abi* find(name account) const;
  std::size_t size() const { return size_; }
  abi_catalog copy_with_edits(std::span<const catalog_edit> edits) const;
  /// Returns the edits that transform `older` into this catalog.
  std::vector<catalog_edit> get_edits_since(const abi_catalog& older) const;

 private:
  struct trie_node;

  std::shared_ptr<trie_node> root_;
  std::size_t size_ = 0;
};

/// The catalog after each block that can still become the common ancestor of a fork.
class catalog_history {
 public:
  catalog_history() : catalog_history{abi_catalog{}} {}
  explicit catalog_history(abi_catalog initial) { versions_.emplace_back(0, std::move(initial)); }

  const abi_catalog& get_current() const { return versions_.back().second; }
  void add_version(std::uint32_t block_num, abi_catalog catalog);
  /// Discards every change above `block_num`.
  void roll_back(std::uint32_t block_num);
  /// Discards the versions that only a rollback to a block below `block_num` would need.
  void mark_irreversible(std::uint32_t block_num);

 private:
  std::deque<std::pair<std::uint32_t, abi_catalog>> versions_;
};

/// The ABIs that are active before the first block of a batch.
struct abi_catalogs {
  abi_catalog observed;  ///< The ABIs that were observed in the chain's history.
  abi_catalog fetched;   ///< The ABIs of other accounts, from the chain API or parser2.

  /// Records the ABIs of `accounts` as unknown. Used by callers that have no source to fetch them from.
  void mark_unknown(std::span<const name> accounts);
};

}  // namespace windlass::model
