// The requests and results of the State History protocol, in their v0 forms, which every node supports.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/base/cursor.hpp"
#include "runtime/base/digest.hpp"
#include "runtime/model/node_status.hpp"

namespace windlass::ship {

enum class request_kind : std::uint8_t { status, blocks, ack };
/// Spring's `blocks_v1` only adds a field at the end. It is never requested, but a capture can contain it.
enum class result_kind : std::uint8_t { status, blocks, blocks_v1 };

struct blocks_request {
  std::uint32_t start_block_num = 0;
  std::uint32_t end_block_num = UINT32_MAX;  ///< Exclusive.
  std::uint32_t credit = 0;
  std::vector<model::block_position>
      have_positions;  ///< Ascending. The node starts at the lowest one not on its chain.
  bool irreversible_only = false;
  bool fetch_block = false;
  bool fetch_traces = false;
  bool fetch_deltas = false;
};

inline constexpr std::size_t result_header_bytes_max = 4 * sizeof(model::block_position) + 2;

// The `pack_` functions write the variant's index. The `read_` functions start after it.
std::string pack_status_request();
std::string pack_ack(std::uint32_t result_count);
std::string pack_message(const blocks_request& request);
std::string pack_message(const model::node_status& status);
std::string pack_message(const model::result_header& header);
blocks_request read_blocks_request(cursor& in);
model::node_status read_status(cursor& in);
model::result_header read_result_header(cursor& in);

}  // namespace windlass::ship
