#include "config/loader.hpp"
#include "runtime/monitoring/status_tracker.hpp"
#include "runtime/pipeline/backoff.hpp"
#include "runtime/redis/abi_history.hpp"
#include "runtime/source/websocket_source.hpp"
#include "tools/windlass/abis.hpp"

namespace windlass::tools {
namespace {

constexpr log::channel logger{"scan"};
constexpr milliseconds save_interval{250};

/// Reads only the deltas of irreversible blocks. Uses the indexer's `block_sequencer`, with a filter that excludes
/// every row.
class abi_scanner {
 public:
  explicit abi_scanner(const scan_options& options)
      : options_{options}, settings_{config::load_settings(options.config)} {}

  void run() {
    log::configure({.threshold = settings_.logger.level});
    pipeline::backoff backoff{settings_.reconnect, settings_.ship.urls.size()};
    for (;;) {
      const auto initial_block_count = block_count_;
      const auto result = try_invoke([&] { scan_node(backoff.get_node_index()); });
      log::show_status_line("");
      if (result) return;
      if (block_count_ > initial_block_count) backoff.on_progress();
      const auto delay = backoff.on_failure(result.error().kind);
      if (!delay) throw operation_error{result.error()};
      logger.warn("scan_retry", "{}; retrying", result.error().message);
      cancellation_event{}.sleep(*delay);
    }
  }

 private:
  void scan_node(std::size_t node_index) {
    auto source_options = settings_.get_source_options(node_index);
    source_options.range = {.irreversible_only = true};
    sources::websocket_source reader{source_options};
    reader.connect();
    pipeline::check_identity({settings_.chain.id}, {}, reader.get_chain_id());
    settings_.chain.id = reader.get_chain_id();
    const auto node_status = reader.get_session().get_status();
    const auto node_first_block = std::max(node_status.deltas.begin, 1U);
    const auto from_block = options_.from > 0 ? options_.from : node_first_block;
    if (options_.to == 0) options_.to = node_status.irreversible.num;
    if (from_block > options_.to)
      throw operation_error{
          error_kind::refused,
          "there is nothing to scan from block {} to block {}; the node's last irreversible block is {}", from_block,
          options_.to, node_status.irreversible.num};

    redis::connection redis{settings_.redis};
    const auto load_history = [&] {
      return redis::abi_history{
          redis, {settings_.redis.key_prefix, reader.get_chain_id()}, settings_.chain.environment_id, false};
    };
    auto history = load_history();
    const auto first_block = history.find_first_unknown_block(from_block);
    if (first_block <= options_.to) {
      if (node_status.deltas.end == 0 || first_block < node_status.deltas.begin)
        throw operation_error{error_kind::node_lacks_range, "the scan needs block {} and later, but the node has {}",
                              first_block, node_status.describe_ranges()};
      if (options_.to > node_status.irreversible.num)
        logger.info("waiting_for_finality", "blocks after {} are scanned as they become irreversible",
                    node_status.irreversible.num);
      reader.set_stop_after(options_.to);
      read_blocks(reader, history, first_block, node_first_block);
    }
    const auto updated_history = load_history();
    const auto covered = updated_history.find_range(options_.to);
    if (!covered) throw operation_error{error_kind::data_missing, "the scan ended before block {}", options_.to};
    log::show_status_line("");
    print(fmt::format("Read {} blocks and found {} changes. The scanned history covers blocks {} to {}.\n",
                      block_count_, change_count_, covered->first_block, covered->last_block));
    if (updated_history.read_catalog_after(covered->last_block).is_complete)
      print(fmt::format("An index or backfill that starts at or before block {} has exact ABIs.\n",
                        covered->last_block + 1));
    else if (from_block > node_first_block)
      print("ABIs that were set before --from are missing. For exact ABIs, scan the earlier blocks too.\n");
    else
      throw make_pruned_node_error(node_first_block);
  }

  static operation_error make_pruned_node_error(std::uint32_t node_first_block) {
    return {
        error_kind::no_abi_source,
        "the node's state history is pruned: its first block, {}, does not contain the initial state, so a scan cannot "
        "produce exact ABIs. Scan a node that has not pruned its history, run 'windlass abi import', or set chain.url "
        "to index with guessed ABIs",
        node_first_block};
  }

  void read_blocks(sources::websocket_source& reader, redis::abi_history& history, std::uint32_t first_block,
                   std::uint32_t node_first_block) {
    monitoring::status_tracker tracker{
        {.last_block = options_.to, .progress_seconds = settings_.logger.progress_seconds}};
    tracker.on_decoder_count_changed(1);
    tracker.set_phase(model::phase::indexing);
    redis::covered_range covered{first_block, first_block - 1};
    std::vector<model::abi_version> unsaved_versions;
    std::size_t unsaved_bytes = 0;
    auto last_save_time = steady::now();
    const auto save_versions = [&] {
      history.add_scanned_versions(std::exchange(unsaved_versions, {}), covered);
      unsaved_bytes = 0;
      last_save_time = steady::now();
      tracker.show_progress();
    };

    // Without --from, the user expects exact ABIs, so report a pruned node at its first block and not after hours.
    const auto preceding_range = history.find_range(first_block - 1);
    const bool needs_initial_state = options_.from == 0 && !(preceding_range && preceding_range->starts_with_snapshot);

    model::credit granted_credit;
    abi::abi_cache cache{0};
    const decoder::filter exclude_all{{.exclude = {{.contract = {"*"}}}, .native_tables = std::vector<std::string>{}}};
    const auto result = try_invoke([&] {
      reader.read_blocks(
          {.published_branch = {first_block},
           .abis = model::catalog_history{history.read_catalog_after(first_block - 1)},
           .required_parts = model::required_parts::deltas},
          exclude_all, cache, [&](const model::batch& batch) {
            const auto& last_block = batch.blocks.back().metadata;
            if (needs_initial_state && batch.seq == 0 && !last_block.chunk)
              throw make_pruned_node_error(node_first_block);
            for (const auto& version : batch.abi_versions)
              unsaved_bytes += version.abi ? version.abi->packed.size() : 0;
            unsaved_versions.append_range(batch.abi_versions);
            change_count_ += batch.abi_versions.size();
            covered.starts_with_snapshot |= last_block.chunk.has_value();
            if (last_block.is_complete()) {
              block_count_ += last_block.position.num - covered.last_block;
              covered.last_block = last_block.position.num;
              tracker.on_commit_completed(
                  {.block = last_block.position, .range_first_block = first_block, .node_head = last_block.node_head},
                  0, batch.blocks.size());
            }
            if (unsaved_bytes >= limits::commit_bytes || steady::now() - last_save_time > save_interval)
              save_versions();
            granted_credit = {granted_credit.batch_count + 1, granted_credit.bytes + batch.bytes};
            reader.set_credit(granted_credit);
          });
    });
    if (result || get_subsystem(result.error().kind) != subsystem::redis) save_versions();
    throw_if_error(result);
  }

  scan_options options_;
  config::settings settings_;
  std::uint64_t block_count_ = 0;
  std::uint64_t change_count_ = 0;
};

}  // namespace

void scan_abis(const scan_options& options) {
  abi_scanner{options}.run();
}

}  // namespace windlass::tools
