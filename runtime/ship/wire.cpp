#include "runtime/ship/wire.hpp"

#include <fmt/core.h>

namespace windlass::ship {
namespace {

std::optional<model::block_position> read_optional_position(cursor& in) {
  return in.read_bool() ? std::optional{in.read<model::block_position>()} : std::nullopt;
}

}  // namespace

std::string pack_status_request() {
  return packer{}.write_value(request_kind::status).str();
}

std::string pack_ack(std::uint32_t result_count) {
  return packer{}.write_value(request_kind::ack).write_value(result_count).str();
}

std::string pack_message(const blocks_request& request) {
  packer out;
  out.write_value(request_kind::blocks)
      .write_value(request.start_block_num)
      .write_value(request.end_block_num)
      .write_value(request.credit)
      .write_varuint(request.have_positions.size());
  for (const auto& position : request.have_positions) out.write_value(position);
  return out.write_value(request.irreversible_only)
      .write_value(request.fetch_block)
      .write_value(request.fetch_traces)
      .write_value(request.fetch_deltas)
      .str();
}

std::string pack_message(const model::node_status& status) {
  packer out;
  out.write_value(result_kind::status)
      .write_value(status.head)
      .write_value(status.irreversible)
      .write_value(status.traces)
      .write_value(status.deltas);
  if (status.chain_id) out.write_value(*status.chain_id);
  return out.str();
}

std::string pack_message(const model::result_header& header) {
  packer out;
  out.write_value(result_kind::blocks).write_value(header.head).write_value(header.irreversible);
  for (const auto& position : {header.block, header.previous}) {
    out.write_value(position.has_value());
    if (position) out.write_value(*position);
  }
  return out.str();
}

blocks_request read_blocks_request(cursor& in) {
  blocks_request request{.start_block_num = in.read<std::uint32_t>(),
                         .end_block_num = in.read<std::uint32_t>(),
                         .credit = in.read<std::uint32_t>()};
  for (auto count = in.read_varuint32(); count > 0; --count)
    request.have_positions.push_back(in.read<model::block_position>());
  for (bool* option : {&request.irreversible_only, &request.fetch_block, &request.fetch_traces, &request.fetch_deltas})
    *option = in.read_bool();
  return request;
}

model::node_status read_status(cursor& in) {
  model::node_status status{.head = in.read<model::block_position>(),
                            .irreversible = in.read<model::block_position>(),
                            .traces = in.read<model::log_range>(),
                            .deltas = in.read<model::log_range>()};
  if (in.get_remaining_size() > 0) status.chain_id = in.read<digest>();
  return status;
}

model::result_header read_result_header(cursor& in) {
  return {.head = in.read<model::block_position>(),
          .irreversible = in.read<model::block_position>(),
          .block = read_optional_position(in),
          .previous = read_optional_position(in)};
}

}  // namespace windlass::ship
