#include "runtime/pipeline/block_sequencer.hpp"

#include "runtime/base/log.hpp"
#include "runtime/pipeline/snapshot_splitter.hpp"
#include "runtime/ship/block_slot.hpp"
#include "runtime/ship/deltas.hpp"
#include "runtime/ship/state_snapshot.hpp"

namespace windlass::pipeline {
namespace {

using model::fork_cause;

/// A signed block begins with its timestamp and its producer. The remainder duplicates the traces, and is skipped.
void read_block_header(ship::message_reader& parts, model::block_metadata& metadata) {
  constexpr std::size_t prefix_bytes = sizeof(std::uint32_t) + sizeof(name);
  auto size = parts.read_part_size().value_or(0);
  if (size >= prefix_bytes) {
    cursor block_header{parts.read_bytes(prefix_bytes)};
    metadata.slot = block_header.read<std::uint32_t>();
    metadata.producer = block_header.read<name>();
    size -= prefix_bytes;
  }
  parts.skip(size);
}

void read_part(ship::message_reader& parts, std::uint64_t size, const model::block& block, buffer& out) {
  if (size > limits::message_bytes - block.traces.size())
    throw operation_error{error_kind::malformed, "block {} is larger than the limit of {} bytes",
                          block.metadata.position.num, limits::message_bytes};
  parts.copy_to(out, size);
}

[[noreturn]] void throw_state_mismatch(std::uint32_t block_num) {
  throw operation_error{
      error_kind::state_mismatch,
      "the state snapshot at block {} is partially published, but this node has different deltas for that block. "
      "Use the node that the index was started on, or run 'windlass reset'",
      block_num};
}

}  // namespace

ship::blocks_request make_blocks_request(const model::branch& published_branch, const model::range_options& range,
                                         const model::node_status& node) {
  return {.start_block_num = published_branch.get_next_block_num(),
          .end_block_num = range.stop_after ? *range.stop_after + 1 + range.confirmations : UINT32_MAX,
          .have_positions = published_branch.get_comparable_blocks(node),
          .irreversible_only = range.irreversible_only,
          .fetch_block = true,
          .fetch_traces = true,
          .fetch_deltas = true};
}

block_sequencer::block_sequencer(model::start_position start, const model::node_status& node,
                                 const model::range_options& range, const decoder::filter& filter,
                                 abi::abi_cache& cache, batcher::sink batch_sink)
    : published_branch_{std::move(start.published_branch)},
      snapshot_progress_{start.snapshot_progress},
      forced_fork_{start.forced_fork},
      has_abi_source_{start.has_abi_source},
      required_parts_{start.required_parts},
      may_skip_first_block_{start.may_skip_first_block},
      node_{node},
      range_{range},
      filter_{filter},
      batcher_{std::move(start.abis), filter, cache, std::move(batch_sink)} {}

ship::blocks_request block_sequencer::make_request() const {
  auto blocks_request = make_blocks_request(published_branch_, range_, node_);
  blocks_request.fetch_traces = required_parts_ != model::required_parts::deltas;
  blocks_request.fetch_block = blocks_request.fetch_traces;
  return blocks_request;
}

std::size_t block_sequencer::process_result(const model::result_header& header, ship::message_reader& parts) {
  if (!header.block || is_finished()) return 0;
  model::block block{
      {.position = *header.block, .node_head = header.head.num, .node_irreversible = validate_irreversible(header)}};
  if (header.previous) block.metadata.previous_id = header.previous->id;
  // A block that the node resends can have any size or be incomplete, so its parts are not read.
  if (published_branch_.is_published(block.metadata.position)) {
    unconfirmed_blocks_.clear();
    return 0;
  }

  read_block_header(parts, block.metadata);
  const auto traces_bytes = parts.read_part_size();
  read_part(parts, traces_bytes.value_or(0), block, block.traces);
  const auto deltas_bytes = parts.read_part_size();
  if (!deltas_bytes) report_missing_part(block, "deltas");
  if (deltas_bytes.value_or(0) > 0 && ship::is_state_snapshot(node_, block.metadata.position.num, parts)) {
    process_snapshot(std::move(block), deltas_bytes.value_or(0), parts);
    return 0;
  }
  is_node_pruned_ |= block.metadata.position.num == node_.deltas.begin;
  read_part(parts, deltas_bytes.value_or(0), block, block.deltas);
  if (required_parts_ == model::required_parts::all && block.metadata.position.num < node_.traces.begin &&
      !traces_bytes) {
    skip_first_block(block);
    return 0;
  }
  if (required_parts_ != model::required_parts::deltas) {
    if (!traces_bytes) report_missing_part(block, "traces");
    if (!block.metadata.slot) block.metadata.slot = ship::find_block_slot(block.traces.view(), block.deltas.view());
    if (!block.metadata.slot) report_missing_part(block, "signed block, or any other source of its time");
  }
  const auto retained_bytes = block.traces.size() + block.deltas.size();
  buffer_unconfirmed(std::move(block));
  while (!unconfirmed_blocks_.empty() && !is_finished() &&
         (range_.confirmations == 0 ||
          unconfirmed_blocks_.front().metadata.position.num + range_.confirmations <= header.head.num)) {
    auto confirmed = std::move(unconfirmed_blocks_.front());
    unconfirmed_blocks_.pop_front();
    accept_block(std::move(confirmed));
  }
  return retained_bytes;
}

/// A node prunes its two logs independently, so the state log can begin with an ordinary block that has no traces.
void block_sequencer::skip_first_block(const model::block& block) {
  const auto block_num = block.metadata.position.num;
  // The ABIs were loaded for the end of the previous block, and must also be valid at the end of this block.
  const bool are_abis_unchanged =
      (get_abis().size() == 0 && !get_abis().is_complete) || ship::find_abi_changes(block.deltas.view()).empty();
  if (!may_skip_first_block_ || block_num != published_branch_.first_block || !are_abis_unchanged)
    throw operation_error{error_kind::node_lacks_range,
                          "the node has pruned the traces of block {}: it has {}. A new index can set start.from: {}",
                          block_num, node_.describe_ranges(), node_.traces.begin};
  ++published_branch_.first_block;
}

/// Leap 4 and 5 read `last_irreversible` later than the rest of a result, so it can belong to another branch than the
/// block. It would then mark an orphaned block as final, so the last consistent value is used instead.
std::uint32_t block_sequencer::validate_irreversible(const model::result_header& header) {
  const auto& reported = header.irreversible;
  const digest* branch_id = nullptr;
  if (reported.num == header.block->num) {
    branch_id = &header.block->id;
  } else if (reported.num < header.block->num) {
    const auto get_block_num = [](const model::block& block) { return block.metadata.position.num; };
    const auto unconfirmed = std::ranges::lower_bound(unconfirmed_blocks_, reported.num, {}, get_block_num);
    const bool is_unconfirmed =
        unconfirmed != unconfirmed_blocks_.end() && unconfirmed->metadata.position.num == reported.num;
    branch_id = is_unconfirmed ? &unconfirmed->metadata.position.id : published_branch_.find_block_id(reported.num);
  }
  if (reported.num > header.head.num || (branch_id != nullptr && *branch_id != reported.id))
    return range_.irreversible_only ? header.block->num : std::min(node_irreversible_, header.block->num - 1);
  node_irreversible_ = reported.num;
  return node_irreversible_;
}

/// Buffers `block` until it has enough confirmations. A fork among the buffered blocks is never published.
void block_sequencer::buffer_unconfirmed(model::block block) {
  const auto& metadata = block.metadata;
  while (!unconfirmed_blocks_.empty() && unconfirmed_blocks_.back().metadata.position.num >= metadata.position.num)
    unconfirmed_blocks_.pop_back();
  if (unconfirmed_blocks_.empty())
    classify_block(published_branch_, metadata.position, metadata.previous_id);
  else
    classify_block({.blocks = {unconfirmed_blocks_.back().metadata.position}}, metadata.position, metadata.previous_id);
  unconfirmed_blocks_.push_back(std::move(block));
}

void block_sequencer::accept_block(model::block block) {
  const auto metadata = block.metadata;
  if (snapshot_progress_ && published_branch_.partial_block == metadata.position)
    throw_state_mismatch(metadata.position.num);
  if (!detect_fork(block.metadata)) return;
  if (!has_abi_source_ && !get_abis().is_complete) throw_no_abi_source(metadata.position.num);
  batcher_.add_block(std::move(block));
  advance_branch(metadata);
}

void block_sequencer::process_snapshot(model::block block, std::uint64_t deltas_bytes, ship::message_reader& deltas) {
  const auto metadata = block.metadata;
  if (metadata.position.num != published_branch_.first_block)
    throw operation_error{error_kind::node_lacks_range,
                          "the node's history begins with a state snapshot at block {}, so the changes of that block "
                          "are missing: it has {}",
                          metadata.position.num, node_.describe_ranges()};
  block.metadata.chunk = {.deltas_bytes = deltas_bytes};
  if (snapshot_progress_ && published_branch_.partial_block == metadata.position) {
    if (snapshot_progress_->deltas_bytes != deltas_bytes) throw_state_mismatch(metadata.position.num);
    block.metadata.chunk = snapshot_progress_;
  }
  unconfirmed_blocks_.clear();
  detect_fork(block.metadata);
  split_snapshot(std::move(block), deltas, filter_, batcher_);
  advance_branch(metadata);
}

/// Sets `metadata.fork` if the block begins a fork. Returns false if the block is already published.
bool block_sequencer::detect_fork(model::block_metadata& metadata) {
  const auto relation = classify_block(published_branch_, metadata.position, metadata.previous_id);
  if (relation == linkage::known) return false;
  metadata.fork = std::exchange(forced_fork_, fork_cause::none);
  if (relation == linkage::replaces && metadata.fork == fork_cause::none) metadata.fork = fork_cause::chain;
  if (metadata.fork != fork_cause::none) batcher_.roll_back_from(metadata.position.num);
  return true;
}

void block_sequencer::advance_branch(const model::block_metadata& metadata) {
  snapshot_progress_.reset();
  append_block(published_branch_, metadata.position, metadata.node_irreversible);
  batcher_.mark_irreversible(std::max(published_branch_.irreversible, published_branch_.blocks.front().num - 1));
}

void block_sequencer::throw_no_abi_source(std::uint32_t block_num) const {
  const auto* const alternative =
      is_node_pruned_
          ? "This node has pruned its initial state, so it cannot supply them; 'windlass abi import' can "
            "load the history from a node that has not"
          : "If the node has not pruned its initial state, set start.from: first or run 'windlass abi scan' "
            "instead";
  throw operation_error{error_kind::no_abi_source,
                        "block {} is not a state snapshot, and there is no other source of ABIs. Set chain.url (with "
                        "abiFallback: rpc-current). {}",
                        block_num, alternative};
}

void block_sequencer::report_missing_part(const model::block& block, std::string_view part) const {
  const operation_error error{error_kind::data_missing, "the node sent block {} without its {}; it has {}",
                              block.metadata.position.num, part, node_.describe_ranges()};
  if (required_parts_ != model::required_parts::any) throw operation_error{error};
  log::channel{"feed"}.warn("block_data_missing", "{}", error.message);
}

}  // namespace windlass::pipeline
