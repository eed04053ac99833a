#include "tests/simulation/node_connection.hpp"

#include "runtime/pipeline/recovery.hpp"

namespace windlass::test {

model::probe_result node_connection::probe_position(const model::branch& published_branch) {
  const auto& range = environment_.identity.range;
  if (!pipeline::needs_first_result(published_branch, range, status_)) return {.status = status_};
  request_blocks(pipeline::make_blocks_request(published_branch, range, status_));
  const auto first_result = cursor_.take_next_result(node_);
  if (!first_result) throw operation_error{error_kind::node_stalled, "the node's head has moved back"};
  socket_.push_back(first_result->pack_result());
  probed_block_ = first_result->header.block;
  return {.status = status_, .first_result = first_result->header};
}

void node_connection::start_reading(const model::recovery_plan& plan, pipeline::batcher::sink send_batch) {
  sequencer_.emplace(plan.start, status_, environment_.identity.range, environment_.decoder.filter,
                     environment_.abi_cache, [this, send_batch = std::move(send_batch)](model::batch batch) {
                       window_.on_batch_sent(batch.bytes);
                       send_batch(std::move(batch));
                     });
  // The plan can roll back further than the node did.
  if (probed_block_ && probed_block_->num > plan.start.published_branch.get_next_block_num()) socket_.clear();
  if (socket_.empty()) request_blocks(sequencer_->make_request());
}

std::optional<error_or<>> node_connection::run_step() {
  for (auto count = get_random_below(environment_.random, 3); count > 0; --count)
    if (const auto result = cursor_.take_next_result(node_)) socket_.push_back(result->pack_result());
  auto result = try_invoke([this] {
    if (!socket_.empty())
      read_block();
    else if (window_.should_flush())
      sequencer_->flush();
  });
  cursor_.add_credit(window_.grant_credit());
  if (result && !sequencer_->is_finished()) return std::nullopt;
  sequencer_->flush();
  sequencer_.reset();
  return result;
}

void node_connection::request_blocks(ship::blocks_request request) {
  window_.on_new_request();
  request.credit = window_.grant_credit();
  cursor_.on_blocks_request(request, node_);
}

void node_connection::read_block() {
  const auto bytes = std::move(socket_.front());
  socket_.pop_front();
  ship::message_reader message{ship::make_memory_source(bytes)};
  message.read_varuint();
  window_.on_result_started();
  window_.on_result_retained(
      sequencer_->process_result(message.parse(ship::result_header_bytes_max, ship::read_result_header), message));
}

}  // namespace windlass::test
