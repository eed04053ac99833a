// Determines the blocks whose events are all in the stream.
#pragma once

#include "runtime/client/cursor_resolver.hpp"

namespace windlass::client {

/// Returns the first block of the current generation, which includes the entries that parser2 published.
std::uint32_t find_first_block(index_view& index, const index_snapshot& snapshot);

/// Returns a block after which no event of the canonical branch has been removed, or 0 if nothing has been.
std::uint32_t find_trimmed_block(index_view& index, const index_snapshot& snapshot);

}  // namespace windlass::client
