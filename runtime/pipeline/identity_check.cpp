// Checks that the stored index is the one that the settings describe. Declared in recovery.hpp.
#include "runtime/pipeline/recovery.hpp"

namespace windlass::pipeline {

void check_identity(const model::index_identity& expected, const model::stored_index& stored,
                    const digest& node_chain_id) {
  const auto chain_id_hex = to_hex(node_chain_id);
  if (expected.chain_id.value_or(node_chain_id) != node_chain_id)
    throw operation_error{error_kind::wrong_chain, "the node is on chain {}, not {}. Correct ship.url or chain.id",
                          chain_id_hex, to_hex(*expected.chain_id)};
  if (!expected.chain_id && !stored.other_chains.empty())
    throw operation_error{
        error_kind::wrong_chain,
        "the node is on chain {}, but this Redis has an index of chain {}. Correct ship.url, or set chain.id to "
        "start a second index in the same Redis",
        chain_id_hex, to_hex(stored.other_chains.front())};
  if (stored.adoption && stored.adoption->settings_error) throw operation_error{*stored.adoption->settings_error};
  if (!stored.checkpoint) return;

  const auto& checkpoint = *stored.checkpoint;
  if (checkpoint.chain_id != node_chain_id)
    throw operation_error{error_kind::wrong_chain,
                          "the checkpoint belongs to chain {}, but the node is on {}. Correct ship.url, {}",
                          to_hex(checkpoint.chain_id), chain_id_hex, model::reset_advice};
  if (checkpoint.first_block == 0) return;
  if (checkpoint.environment != expected.environment)
    throw operation_error{
        error_kind::wrong_environment,
        "the index belongs to environment '{}', but chain.environmentId is '{}'. Correct that setting, {}",
        checkpoint.environment, expected.environment, model::reset_advice};
  if (checkpoint.format != expected.policy.format && !stored.adoption)
    throw operation_error{error_kind::invalid_config,
                          "the index was started with stream.format: {}, which cannot be changed. Set that value, {}",
                          model::get_format_name(checkpoint.format), model::reset_advice};
  if (checkpoint.number_format != expected.number_format.value_or(checkpoint.number_format) && !stored.adoption)
    throw operation_error{
        error_kind::invalid_config,
        "the index was started with stream.numberFormat: {}, which cannot be changed. Set that value, {}",
        model::get_format_name(checkpoint.number_format), model::reset_advice};
  if (!expected.job.empty() && checkpoint.policy != expected.policy.to_canonical_string())
    throw operation_error{error_kind::refused,
                          "the job {} publishes {}, not {}. Use its filter to resume it, or choose another name",
                          expected.job, checkpoint.policy, expected.policy.to_canonical_string()};
  if (!expected.job.empty() && checkpoint.first_block != expected.range.from_block)
    throw operation_error{
        error_kind::refused,
        "the job {} began at block {}. Pass that block as --from to resume it, or choose another name", expected.job,
        checkpoint.first_block};
}

}  // namespace windlass::pipeline
