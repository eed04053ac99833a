#include "runtime/replay/chain_model.hpp"

#include "runtime/base/error.hpp"
#include "runtime/ship/deltas.hpp"

namespace windlass::replay {

block_ptr read_stored_block(ship::message_reader& result) {
  const auto header = result.parse(ship::result_header_bytes_max, ship::read_result_header);
  if (!header.block) return nullptr;
  stored_block block{.position = *header.block, .previous = header.previous, .irreversible = header.irreversible.num};
  for (auto& part : block.parts)
    if (const auto size = result.read_part_size()) part = result.read_bytes(*size);
  return std::make_shared<stored_block>(std::move(block));
}

std::string outgoing_result::pack_result() const {
  packer output;
  output.write_bytes(ship::pack_message(header));
  for (std::size_t i = 0; i < requested_parts.size(); ++i) {
    const bool is_present = block && requested_parts[i] && block->parts[i];
    output.write_value(is_present);
    if (is_present) output.write_prefixed_bytes(*block->parts[i]);
  }
  return std::move(output).str();
}

void chain_model::apply_block(block_ptr block) {
  if (!blocks_.empty() && block->position.num > get_head().position.num + 1)
    throw operation_error{error_kind::malformed, "block {} cannot follow block {}", block->position.num,
                          get_head().position.num};
  if (!blocks_.empty() && block->position.num <= get_head().position.num)
    fork_block_nums_.push_back(block->position.num);
  while (!blocks_.empty() && get_head().position.num >= block->position.num) blocks_.pop_back();
  irreversible_ = std::min(std::max(irreversible_, block->irreversible), block->position.num);
  blocks_.push_back(std::move(block));
}

void chain_model::prune_blocks(std::uint32_t block_num) {
  std::erase_if(blocks_, [&](const block_ptr& block) { return block->position.num < block_num; });
}

block_ptr chain_model::find_block(std::uint32_t block_num) const {
  const auto index = blocks_.empty() ? 0 : block_num - blocks_.front()->position.num;
  return index < blocks_.size() ? blocks_[index] : nullptr;
}

model::node_status chain_model::get_status() const {
  const auto& first_block = *blocks_.front();
  const auto end_block = get_head().position.num + 1;
  const auto irreversible_block = find_block(irreversible_);
  return {.head = get_head().position,
          .irreversible = irreversible_block ? irreversible_block->position : model::block_position{irreversible_},
          .traces = {first_block.position.num + (first_block.parts[1] ? 0 : 1), end_block},
          .deltas = {first_block.position.num, end_block},
          .chain_id = chain_id};
}

std::optional<std::string> chain_model::find_abi(name account) const {
  for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block)
    if (const auto& deltas = (*block)->parts[2])
      for (const auto& change : ship::find_abi_changes(*deltas))
        if (change.account == account) return std::string{change.packed};
  return std::nullopt;
}

void client_cursor::on_blocks_request(const ship::blocks_request& request, const chain_model& chain) {
  request_ = request;
  skip_forks(chain);
  for (const auto& client_block : request.have_positions)
    if (const auto chain_block = chain.find_block(client_block.num);
        !chain_block || chain_block->position != client_block)
      request_.start_block_num = std::min(request_.start_block_num, client_block.num);
}

bool client_cursor::can_receive_result(const chain_model& chain) {
  for (; handled_fork_count_ < chain.fork_block_nums_.size(); ++handled_fork_count_)
    request_.start_block_num = std::min(request_.start_block_num, chain.fork_block_nums_[handled_fork_count_]);
  return request_.credit > 0 && request_.start_block_num < request_.end_block_num;
}

bool client_cursor::is_waiting_for_block(const chain_model& chain) {
  return can_receive_result(chain) &&
         request_.start_block_num > (request_.irreversible_only ? chain.irreversible_ : chain.get_head().position.num);
}

std::optional<outgoing_result> client_cursor::take_next_result(const chain_model& chain) {
  if (!can_receive_result(chain) || is_waiting_for_block(chain)) return std::nullopt;
  --request_.credit;
  const auto status = chain.get_status();
  outgoing_result result{.header = {.head = status.head, .irreversible = status.irreversible},
                         .block = chain.find_block(request_.start_block_num),
                         .requested_parts = {request_.fetch_block, request_.fetch_traces, request_.fetch_deltas}};
  ++request_.start_block_num;
  if (result.block) {
    result.header.block = result.block->position;
    result.header.previous = result.block->previous;
  }
  return result;
}

}  // namespace windlass::replay
