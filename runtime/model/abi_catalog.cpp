#include "runtime/model/abi_catalog.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace windlass::model {

/// A node of a hash trie. Leaves stay small for any number of accounts, because an edit copies its leaf, and every
/// batch in flight and every reversible block keeps its own version of the catalog.
struct abi_catalog::trie_node {
  using entry = std::pair<name, known_abi>;
  using pointer = std::shared_ptr<trie_node>;
  static constexpr unsigned index_bits = 4;
  static constexpr std::size_t fan_out = 1U << index_bits;
  static constexpr std::size_t leaf_capacity = 16;

  /// The hash function is a bijection, so a leaf is within `leaf_capacity` before all 64 bits are consumed.
  static std::size_t get_child_index(name account, unsigned depth) {
    return (hash_name(account) << (depth * index_bits)) >> (64 - index_bits);
  }

  /// Copies every shared node on the path to the account. Returns the change in the number of entries.
  static int apply_edit(pointer& node, const catalog_edit& edit, unsigned depth) {
    if (node.use_count() != 1) node = node ? std::make_shared<trie_node>(*node) : std::make_shared<trie_node>();
    if (!node->children.empty())
      return apply_edit(node->children[get_child_index(edit.account, depth)], edit, depth + 1);

    auto& entries = node->entries;
    const auto erased_count =
        std::erase_if(entries, [&](const entry& existing) { return existing.first == edit.account; });
    if (!edit.abi) return -static_cast<int>(erased_count);
    entries.reserve(entries.size() + 1);
    entries.emplace_back(edit.account, *edit.abi);
    if (entries.size() > leaf_capacity) {
      node->children.resize(fan_out);
      const auto leaf_entries = std::exchange(entries, std::vector<entry>{});
      for (const auto& [account, abi] : leaf_entries) apply_edit(node, {account, abi}, depth);
    }
    return 1 - static_cast<int>(erased_count);
  }

  /// Visits the entries below `node`, except those in subtrees that it shares with `other`.
  template <class Visitor>
  static void visit_unshared_entries(const trie_node* node, const trie_node* other, const Visitor& visit) {
    if (node == nullptr || node == other) return;
    for (const auto& [account, abi] : node->entries) visit(account, abi);
    const bool other_has_children = other != nullptr && !other->children.empty();
    for (std::size_t i = 0; i < node->children.size(); ++i)
      visit_unshared_entries(node->children[i].get(), other_has_children ? other->children[i].get() : nullptr, visit);
  }

  std::vector<entry> entries;     ///< Empty in an inner node.
  std::vector<pointer> children;  ///< Empty in a leaf.
};

const known_abi* abi_catalog::find(name account) const {
  const auto* node = root_.get();
  for (unsigned depth = 0; node != nullptr && !node->children.empty(); ++depth)
    node = node->children[trie_node::get_child_index(account, depth)].get();
  if (node == nullptr) return nullptr;
  const auto found = std::ranges::find(node->entries, account, &trie_node::entry::first);
  return found == node->entries.end() ? nullptr : &found->second;
}

abi_catalog abi_catalog::copy_with_edits(std::span<const catalog_edit> edits) const {
  auto edited = *this;
  std::ptrdiff_t size_change = 0;
  for (const auto& edit : edits) size_change += trie_node::apply_edit(edited.root_, edit, 0);
  edited.size_ += static_cast<std::size_t>(size_change);
  return edited;
}

std::vector<catalog_edit> abi_catalog::get_edits_since(const abi_catalog& older) const {
  std::vector<catalog_edit> edits;
  trie_node::visit_unshared_entries(root_.get(), older.root_.get(), [&](name account, const known_abi& abi) {
    if (const auto* old_abi = older.find(account); old_abi == nullptr || *old_abi != abi)
      edits.push_back({account, abi});
  });
  trie_node::visit_unshared_entries(older.root_.get(), root_.get(), [&](name account, const known_abi&) {
    if (find(account) == nullptr) edits.push_back({account, std::nullopt});
  });
  return edits;
}

void catalog_history::add_version(std::uint32_t block_num, abi_catalog catalog) {
  if (versions_.size() > 1 && versions_.back().first == block_num) versions_.pop_back();
  versions_.emplace_back(block_num, std::move(catalog));
}

void catalog_history::roll_back(std::uint32_t block_num) {
  while (versions_.size() > 1 && versions_.back().first > block_num) versions_.pop_back();
}

void catalog_history::mark_irreversible(std::uint32_t block_num) {
  while (versions_.size() > 1 && versions_[1].first <= block_num) versions_.pop_front();
}

void abi_catalogs::mark_unknown(std::span<const name> accounts) {
  const auto make_unknown_edit = [](name account) { return catalog_edit{account, known_abi{.is_unknown = true}}; };
  fetched =
      fetched.copy_with_edits(accounts | std::views::transform(make_unknown_edit) | std::ranges::to<std::vector>());
}

}  // namespace windlass::model
