// The first entry of a node's state log is a state snapshot, which contains every row of the chain: 100 GB on WAX. It
// is parsed as it arrives.
#pragma once

#include "runtime/model/node_status.hpp"
#include "runtime/ship/deltas.hpp"
#include "runtime/ship/message_reader.hpp"
#include "runtime/ship/wire.hpp"

namespace windlass::ship {

/// Returns true if the deltas of `block_num`, which `in` is about to read, are a state snapshot. The protocol has no
/// flag for this, and the first block of a pruned log is an ordinary block.
bool is_state_snapshot(const model::node_status& node, std::uint32_t block_num, message_reader& in);

/// Streaming versions of the functions in deltas.hpp. The views are valid until the next read.
table_header read_table_header(message_reader& in);
row read_row(message_reader& in);

}  // namespace windlass::ship
