#include "runtime/pipeline/batcher.hpp"

#include <set>

#include "runtime/ship/deltas.hpp"

namespace windlass::pipeline {
namespace {

/// The approximate size of the catalog nodes that one edit copies, which the next batch then retains.
constexpr std::size_t catalog_edit_bytes = limits::kib;

std::set<name> find_created_accounts(std::string_view traces) {
  std::set<name> accounts;
  ship::trace_reader reader;
  reader.open(traces);
  for (auto actions = reader.read_next_transaction(); !actions.empty(); actions = reader.read_next_transaction()) {
    for (const auto* action : actions) {
      if (action->action_name != "newaccount"_n || action->account != "eosio"_n || action->receiver != "eosio"_n)
        continue;
      cursor data{action->data};
      name creator{};
      name account{};
      if (data.try_read(creator) && data.try_read(account)) accounts.insert(account);
    }
  }
  return accounts;
}

/// A chunk contains rows of only one table, so the first table header is sufficient.
bool has_contract_payloads(const model::block& chunk) {
  if (chunk.traces.size() > 0) return true;
  cursor deltas{chunk.deltas.view()};
  return deltas.get_remaining_size() > 0 && deltas.read_varuint32() > 0 &&
         ship::read_table_header(deltas).table_name == ship::contract_row_table;
}

}  // namespace

void batcher::roll_back_from(std::uint32_t block_num) {
  flush();
  abis_.roll_back(block_num - 1);
}

void batcher::add_block(model::block block) {
  const auto block_num = block.metadata.position.num;
  // These two calls can throw, so they precede every change of state.
  auto changes = ship::find_abi_changes(block.deltas.view());
  omit_new_accounts(changes, block.traces.view());
  if (open_batch_.blocks.empty()) open_batch_.abis = get_abis();
  for (const auto& change : changes)
    record_change(block_num, change,
                  filter_.may_match_contract(change.account) ? model::abi_retention::within_budget
                                                             : model::abi_retention::until_superseded);
  open_batch_.bytes += edits_.size() * catalog_edit_bytes;
  apply_catalog_edits(block_num);
  open_batch_.bytes += sizeof block + block.traces.size() + block.deltas.size();
  open_batch_.blocks.push_back(std::move(block));
  if (open_batch_.bytes >= limits::batch_bytes || open_batch_.blocks.size() >= limits::batch_blocks) flush();
}

void batcher::flush() {
  if (open_batch_.blocks.empty()) return;
  open_batch_.seq = next_seq_;
  ++next_seq_;
  sink_(std::exchange(open_batch_, {}));
}

void batcher::begin_snapshot(std::uint32_t block_num) {
  flush();
  // The catalog starts empty, so that every ABI of the snapshot is recorded, including those known from a scan.
  model::abi_catalog catalog;
  catalog.is_complete = true;
  abis_.add_version(block_num, std::move(catalog));
}

void batcher::add_abi(std::uint32_t block_num, const ship::abi_change& change) {
  record_change(block_num, change, model::abi_retention::permanent);
}

void batcher::record_change(std::uint32_t block_num, const ship::abi_change& change, model::abi_retention retention) {
  auto blob = abi_cache_.add_abi(change.packed);
  const model::known_abi new_abi{.hash = blob ? blob->hash : model::no_abi};
  const auto* const old_abi = get_abis().find(change.account);
  if (old_abi != nullptr ? *old_abi == new_abi : !blob && get_abis().is_complete) return;
  edits_.push_back({change.account, new_abi});
  open_batch_.bytes += sizeof(model::abi_version) + change.packed.size();
  open_batch_.abi_versions.push_back(
      {.block_num = block_num, .account = change.account, .abi = std::move(blob), .retention = retention});
}

/// Most accounts never have an ABI, and there can be millions of them. Listing a new account only saves a request to
/// the chain API. Any other row without an ABI may clear a fetched or scanned ABI, and must be recorded.
void batcher::omit_new_accounts(std::vector<ship::abi_change>& changes, std::string_view traces) const {
  if (changes.empty() || get_abis().is_complete || get_abis().size() < limits::accounts_without_abi) return;
  const auto created = find_created_accounts(traces);
  std::erase_if(changes, [&](const auto& change) { return change.packed.empty() && created.contains(change.account); });
}

void batcher::add_chunk(model::block chunk) {
  apply_catalog_edits(chunk.metadata.position.num);
  // Without this condition, each chunk of the account table would retain another version of a catalog that it does not
  // use.
  if (chunk.metadata.is_complete() || has_contract_payloads(chunk)) chunk_abis_ = get_abis();
  open_batch_.abis = chunk_abis_;
  if (chunk.metadata.is_complete()) chunk_abis_ = {};
  open_batch_.bytes += sizeof chunk + chunk.traces.size() + chunk.deltas.size();
  open_batch_.blocks.push_back(std::move(chunk));
  flush();
}

void batcher::apply_catalog_edits(std::uint32_t block_num) {
  if (!edits_.empty()) abis_.add_version(block_num, get_abis().copy_with_edits(edits_));
  edits_.clear();
}

}  // namespace windlass::pipeline
