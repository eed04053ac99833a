#include "runtime/redis/abi_history.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "runtime/base/text.hpp"
#include "runtime/redis/checkpoint.hpp"

namespace windlass::redis {
namespace {

bool is_covered(std::span<const covered_range> ranges, std::uint32_t block_num) {
  return std::ranges::any_of(
      ranges, [&](const auto& range) { return range.first_block <= block_num && block_num <= range.last_block; });
}

/// One tombstone can represent many pruned versions. If another source has only the first few of them, its last version
/// would appear to stay active. To prevent that, this returns the tombstones in `versions` (which cover
/// `source_ranges`) that are active at the block after each of `other_ranges`, repeated at that block.
std::vector<stored_version> repeat_tombstones(std::span<const stored_version> versions,
                                              std::span<const covered_range> source_ranges,
                                              std::span<const covered_range> other_ranges) {
  std::vector<stored_version> tombstones;
  for (const auto& other_range : other_ranges) {
    const auto next_block = other_range.last_block + 1;
    if (!is_covered(source_ranges, next_block) || is_covered(other_ranges, next_block)) continue;
    std::set<name> pruned_accounts;
    for (const auto& version : versions) {
      if (version.block_num > next_block) break;
      if (version.hash)
        pruned_accounts.erase(version.account);
      else
        pruned_accounts.insert(version.account);
    }
    for (const auto account : pruned_accounts) tombstones.push_back({account, next_block});
  }
  return tombstones;
}

std::vector<std::string> make_add_command(const std::string& key, const stored_version& version) {
  return {"ZADD", key, std::to_string(version.block_num), version.format_member()};
}

/// Applies `versions` in chunks, because a catalog edit takes twice the memory of a version.
template <class ToAbi>
model::abi_catalog apply_in_chunks(model::abi_catalog catalog, std::span<const stored_version> versions, ToAbi to_abi) {
  constexpr std::ptrdiff_t versions_per_chunk = 4096;
  for (const auto chunk : versions | std::views::chunk(versions_per_chunk)) {
    std::vector<model::catalog_edit> edits;
    for (const auto& version : chunk) edits.push_back({version.account, to_abi(version)});
    catalog = catalog.copy_with_edits(edits);
  }
  return catalog;
}

}  // namespace

abi_history::abi_history(connection& redis, const key_set& keys, std::string environment, bool include_live_index)
    : redis_{redis}, live_keys_{keys.prefix, keys.chain_id}, environment_{std::move(environment)} {
  // Apart from `format` and `environment`, each field is `<first block>:whole` or `<first block>:part`, and its value
  // is the last block.
  auto fields = redis.call({"HGETALL", keys.scanned_ranges}).to_field_map();
  if (!fields.empty()) {
    check_storage_format(keys.scanned_ranges, fields["format"]);
    has_other_environment_ = fields["environment"] != environment_;
  }
  for (const auto& [field, value] : fields) {
    const auto first = parse_number<std::uint32_t>(split_text(field, ':').front());
    const auto last = parse_number<std::uint32_t>(value);
    if (first && last && !has_other_environment_)
      scanned_ranges_.push_back(
          {.first_block = *first, .last_block = *last, .starts_with_snapshot = field.ends_with(":whole")});
  }
  const auto checkpoint = include_live_index ? read_checkpoint(redis, live_keys_) : std::nullopt;
  if (checkpoint && checkpoint->block && checkpoint->environment == environment_ &&
      checkpoint->irreversible >= checkpoint->first_block)
    live_range_ = covered_range{.first_block = checkpoint->first_block,
                                .last_block = checkpoint->irreversible,
                                .starts_with_snapshot = checkpoint->starts_with_snapshot};
}

std::vector<covered_range> abi_history::get_ranges() const {
  auto source_ranges = scanned_ranges_;
  if (live_range_) source_ranges.push_back(*live_range_);
  std::ranges::sort(source_ranges, {}, [](const covered_range& range) {
    return std::pair{range.first_block, !range.starts_with_snapshot};
  });
  std::vector<covered_range> merged;
  for (auto range : source_ranges) {
    if (merged.empty() || range.first_block > merged.back().last_block + 1) {
      merged.push_back(range);
    } else if (range.starts_with_snapshot && range.first_block > merged.back().first_block) {
      range.last_block = std::max(range.last_block, merged.back().last_block);
      merged.back().last_block = range.first_block - 1;
      merged.push_back(range);
    } else {
      merged.back().last_block = std::max(merged.back().last_block, range.last_block);
    }
  }
  return merged;
}

std::optional<covered_range> abi_history::find_range(std::uint32_t block_num) const {
  for (const auto& range : get_ranges())
    if (range.first_block <= block_num && block_num <= range.last_block) return range;
  return std::nullopt;
}

std::vector<stored_version> abi_history::read_range_versions(const covered_range& range,
                                                             std::uint32_t compact_through) const {
  // Read from block 0, because a tombstone before `range` can still be active inside it.
  compact_through = std::max(compact_through, std::max(range.first_block, 1U) - 1);
  std::vector<stored_version> all_versions;
  if (!has_other_environment_)
    all_versions = read_versions(redis_, live_keys_.scanned_versions, 0, range.last_block, compact_through);
  if (live_range_) {
    const std::span live_ranges{&*live_range_, 1};
    const auto live_versions = read_versions(redis_, live_keys_.abi_versions, 0,
                                             std::min(range.last_block, live_range_->last_block), compact_through);
    all_versions.append_range(repeat_tombstones(all_versions, scanned_ranges_, live_ranges));
    all_versions.append_range(repeat_tombstones(live_versions, live_ranges, scanned_ranges_));
    all_versions.append_range(live_versions);
  }
  std::erase_if(all_versions, [&](const auto& version) {
    return version.block_num < range.first_block || version.block_num > range.last_block;
  });
  // Both sources can have the same version. If only one has pruned it, the unpruned copy sorts first and is kept.
  const auto get_sort_key = [](const stored_version& version) { return std::pair{version.block_num, version.account}; };
  std::ranges::sort(all_versions, {},
                    [&](const stored_version& version) { return std::pair{get_sort_key(version), !version.hash}; });
  const auto has_same_key = [&](const auto& lhs, const auto& rhs) { return get_sort_key(lhs) == get_sort_key(rhs); };
  all_versions.erase(std::unique(all_versions.begin(), all_versions.end(), has_same_key), all_versions.end());
  return all_versions;
}

model::abi_catalog abi_history::read_catalog_after(std::uint32_t block_num) const {
  const auto range = find_range(block_num);
  model::abi_catalog empty_catalog;
  empty_catalog.is_complete = range && range->starts_with_snapshot;
  return range ? apply_versions(empty_catalog, read_range_versions({range->first_block, block_num}, block_num))
               : empty_catalog;
}

model::abi_catalog abi_history::read_catalog_before(const model::checkpoint_record& checkpoint) const {
  if (!checkpoint.starts_with_snapshot) return read_catalog_after(checkpoint.first_block - 1);
  model::abi_catalog empty_catalog;
  empty_catalog.is_complete = true;
  return empty_catalog;
}

std::uint32_t abi_history::find_first_unknown_block(std::uint32_t start_block) const {
  const auto range = find_range(start_block);
  if (!range) return start_block;
  // A tombstone that is active at `start_block` also makes that block unknown.
  std::set<name> pruned_accounts;
  for (const auto& version : read_range_versions(*range, start_block)) {
    if (version.block_num > start_block && !pruned_accounts.empty()) break;
    if (version.block_num > start_block && !version.hash) return version.block_num;
    if (version.hash)
      pruned_accounts.erase(version.account);
    else
      pruned_accounts.insert(version.account);
  }
  if (!pruned_accounts.empty()) return start_block;
  return range->last_block + 1;
}

void abi_history::add_scanned_versions(std::span<const model::abi_version> new_versions, const covered_range& range) {
  auto commands = make_rescan_commands(range);
  commands.append_range(make_version_commands(live_keys_, live_keys_.scanned_versions, new_versions));
  store_with_ranges(std::move(commands), {&range, 1});
  last_saved_block_ = range.last_block;
}

/// Moves the tombstones in the blocks that a scan has just read to the block after `range`.
command_list abi_history::make_rescan_commands(const covered_range& range) {
  command_list commands;
  const auto first_block = std::max(range.first_block, last_saved_block_ + 1);
  if (!may_have_tombstones_ || first_block > range.last_block) return commands;
  const auto& key = live_keys_.scanned_versions;
  const auto stored_versions = read_versions(redis_, key, 0, UINT32_MAX, first_block - 1);
  may_have_tombstones_ = std::ranges::any_of(stored_versions, [](const auto& version) { return !version.hash; });
  for (const auto& version : stored_versions)
    if (!version.hash && first_block <= version.block_num && version.block_num <= range.last_block)
      commands.push_back({"ZREM", key, version.format_member()});
  for (const auto& tombstone : repeat_tombstones(stored_versions, scanned_ranges_, {&range, 1}))
    commands.push_back(make_add_command(key, tombstone));
  return commands;
}

void abi_history::import_versions(std::span<const stored_version> new_versions,
                                  std::span<const covered_range> covered_ranges) {
  const auto& key = live_keys_.scanned_versions;
  const auto stored_versions =
      has_other_environment_ ? std::vector<stored_version>{} : read_versions(redis_, key, 0, UINT32_MAX);
  std::vector imported(new_versions.begin(), new_versions.end());
  std::ranges::stable_sort(imported, {}, &stored_version::block_num);
  auto all_versions = repeat_tombstones(imported, covered_ranges, scanned_ranges_);
  all_versions.append_range(repeat_tombstones(stored_versions, scanned_ranges_, covered_ranges));
  all_versions.append_range(imported);
  all_versions.append_range(stored_versions);

  // If one source has a version and the other has a tombstone for it, only the version is kept.
  std::set<std::pair<std::uint32_t, name>> unpruned;
  for (const auto& version : all_versions)
    if (version.hash) unpruned.emplace(version.block_num, version.account);
  command_list commands;
  for (const auto& version : all_versions) {
    if (!version.hash && unpruned.contains({version.block_num, version.account}))
      commands.push_back({"ZREM", key, version.format_member()});
    else
      commands.push_back(make_add_command(key, version));
  }
  store_with_ranges(std::move(commands), covered_ranges);
}

void abi_history::store_with_ranges(command_list commands, std::span<const covered_range> covered_ranges) {
  if (has_other_environment_) {
    has_other_environment_ = false;
    commands.insert(commands.begin(), {"DEL", live_keys_.scanned_ranges, live_keys_.scanned_versions});
  }
  commands.push_back(
      {"HSET", live_keys_.scanned_ranges, "format", std::string{storage_format}, "environment", environment_});
  for (auto range : covered_ranges) {
    for (const auto& scanned_range : scanned_ranges_)
      if (scanned_range.first_block == range.first_block &&
          scanned_range.starts_with_snapshot == range.starts_with_snapshot)
        range.last_block = std::max(range.last_block, scanned_range.last_block);
    if (range.last_block >= range.first_block)
      commands.back().insert(commands.back().end(),
                             {fmt::format("{}:{}", range.first_block, range.starts_with_snapshot ? "whole" : "part"),
                              std::to_string(range.last_block)});
  }
  run_transaction(redis_, commands);
}

model::abi_catalog apply_versions(const model::abi_catalog& base_catalog, std::span<const stored_version> versions) {
  auto catalog = apply_in_chunks(base_catalog, versions, [](const stored_version& version) {
    return version.hash.transform([](const digest& hash) { return model::known_abi{hash}; });
  });
  // An account whose active version was pruned is missing from the catalog, although it may have had an ABI.
  catalog.is_complete &= std::ranges::all_of(
      versions, [&](const auto& version) { return version.hash || catalog.find(version.account) != nullptr; });
  return catalog;
}

void append_stored_versions(model::catalog_history& history, const model::recovery_plan& plan,
                            std::span<const stored_version> versions) {
  const auto& checkpoint = plan.first_commit.checkpoint;
  auto catalog = history.get_current();
  catalog.is_complete |= checkpoint.starts_with_snapshot;
  history.add_version(checkpoint.first_block, catalog);
  for (auto group = versions.begin(); group != versions.end();) {
    // All irreversible blocks share one history entry. Each later block needs its own for a rollback.
    const auto block_num = std::max(group->block_num, plan.start.published_branch.irreversible);
    const auto end = std::ranges::upper_bound(group, versions.end(), block_num, {}, &stored_version::block_num);
    // A fork can roll back to a version that was pruned while it was reversible. An ABI that was fetched before that
    // version does not apply.
    history.add_version(
        block_num, apply_in_chunks(history.get_current(), {group, end}, [](const stored_version& version) {
          return model::known_abi{.hash = version.hash.value_or(model::no_abi), .is_unknown = !version.hash};
        }));
    group = end;
  }
}

loaded_abis load_abis(connection& redis, const key_set& keys, const model::recovery_plan& plan) {
  const auto& checkpoint = plan.first_commit.checkpoint;
  const auto& published_branch = plan.start.published_branch;
  const bool is_backfill = keys.checkpoint != key_set{keys.prefix, checkpoint.chain_id}.checkpoint;
  const abi_history history{redis, keys, checkpoint.environment, is_backfill};
  if (plan.discards_stored_blocks())
    return {model::catalog_history{history.read_catalog_after(published_branch.get_next_block_num() - 1)}};

  loaded_abis loaded{model::catalog_history{history.read_catalog_before(checkpoint)}};
  append_stored_versions(loaded.observed, plan,
                         read_versions(redis, keys.abi_versions, 0, UINT32_MAX, published_branch.irreversible));
  loaded.fetched = read_fetched_entries(redis, keys.abi_fetched);
  return loaded;
}

model::abi_catalogs read_catalogs_after(connection& redis, const key_set& keys, const abi_history& history,
                                        const model::checkpoint_record& checkpoint, std::uint32_t block_num) {
  if (block_num < checkpoint.first_block || block_num > checkpoint.get_block_num())
    return {.observed = history.read_catalog_after(block_num)};
  // Unlike `history`, the index also has the versions of its reversible blocks, and its fetched ABIs.
  const auto last_irreversible = std::clamp(checkpoint.irreversible, checkpoint.first_block - 1, block_num);
  return {.observed = apply_versions(history.read_catalog_after(last_irreversible),
                                     read_versions(redis, keys.abi_versions, last_irreversible + 1, block_num)),
          .fetched = read_fetched_catalog(redis, keys.abi_fetched)};
}

}  // namespace windlass::redis
