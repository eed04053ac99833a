#include <set>

#include "config/loader.hpp"
#include "runtime/base/log.hpp"
#include "runtime/decoder/decoder.hpp"
#include "runtime/pipeline/block_sequencer.hpp"
#include "runtime/replay/capture.hpp"
#include "tools/windlass/captures.hpp"
#include "tools/windlass/common.hpp"

namespace windlass::tools {
namespace {

model::decoder_settings make_decoder_settings(const decode_options& options, const replay::capture_reader& capture) {
  const auto settings = options.config.empty() ? config::settings{} : config::load_settings(options.config);
  auto chain_id = options.chain_id.empty() ? capture.get_status().chain_id : parse_digest(options.chain_id);
  if (!chain_id && !options.chain_id.empty())
    throw operation_error{error_kind::refused, "--chain-id must be 64 hex digits"};
  if (!chain_id) chain_id = settings.chain.id;
  if (!chain_id)
    throw operation_error{error_kind::refused,
                          "the node in this capture did not report its chain id; specify --chain-id"};
  auto policy = settings.publish;
  policy.format = model::stream_format::json;
  policy.number_format = settings.number_format.value_or(model::number_format::typed);
  return {*chain_id, capture.get_handshake(), policy};
}

/// Keeps every ABI of the capture in memory, because there is no Redis to reload it from.
class capture_printer {
 public:
  explicit capture_printer(model::decoder_settings settings) : decoder_{std::move(settings)} {}

  void run(replay::capture_reader& capture) {
    const auto run_result = try_invoke([&] {
      while (auto* const result = capture.read_next_result()) process_result(capture.get_status(), *result);
    });
    if (sequencer_) sequencer_->flush();
    throw_if_error(run_result);
  }

 private:
  void process_result(const model::node_status& node, ship::message_reader& result) {
    const auto header = result.parse(ship::result_header_bytes_max, ship::read_result_header);
    if (!header.block) return;
    if (!sequencer_ || header.block->num > sequencer_->get_expected_block_num())
      start_sequencer(header.block->num, node);
    sequencer_->process_result(header, result);
  }

  void start_sequencer(std::uint32_t block_num, const model::node_status& node) {
    model::start_position start{.published_branch = {block_num}, .required_parts = model::required_parts::any};
    if (sequencer_) {
      log::channel{"decode"}.warn("capture_gap", "the capture is missing blocks {} to {}",
                                  sequencer_->get_expected_block_num(), block_num - 1);
      sequencer_->flush();
      start.abis = model::catalog_history{sequencer_->get_abis()};
    }
    sequencer_ = std::make_unique<pipeline::block_sequencer>(std::move(start), node, model::range_options{},
                                                             decoder_.filter, abi_cache_,
                                                             [this](const model::batch& batch) { print_batch(batch); });
  }

  void print_batch(const model::batch& batch) {
    for (const auto& version : batch.abi_versions) all_abis_.insert(version.abi);
    catalogs_.observed = batch.abis;
    auto result = decoder_.decode_blocks(batch.blocks, catalogs_, abi_cache_);
    if (!result.missing_abis.empty()) {
      catalogs_.mark_unknown(result.missing_abis.accounts);
      result = decoder_.decode_blocks(batch.blocks, catalogs_, abi_cache_);
    }
    print_events(result.encoded);
    if (result.encoded.failure) throw operation_error{*result.encoded.failure};
  }

  decoder::batch_decoder decoder_;
  abi::abi_cache abi_cache_;
  /// `abi_cache_` can evict a compiled ABI, and finds its bytes again only while a reference to them exists.
  std::set<model::abi_blob_ptr> all_abis_;
  model::abi_catalogs catalogs_;
  std::unique_ptr<pipeline::block_sequencer> sequencer_;
};

}  // namespace

void decode_capture(const decode_options& options) {
  replay::capture_reader capture{options.capture};
  capture_printer{make_decoder_settings(options, capture)}.run(capture);
}

}  // namespace windlass::tools
