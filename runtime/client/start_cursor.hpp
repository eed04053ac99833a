// Creates the first cursor of a consumer.
#pragma once

#include "runtime/client/cursor_resolver.hpp"

namespace windlass::client {

/// For `finality::irreversible`, the end of the stream is the next block that becomes irreversible. An automatic start
/// is the end.
chain_cursor find_start_cursor(index_view& index, start_point start, finality mode);

/// Returns the cursor of a consumer that has handled every entry up to `entry_id`. The stream must have no gap after
/// it.
chain_cursor find_cursor_after_entry(index_view& index, entry_number entry_id);

}  // namespace windlass::client
