// Reads an entry of the msgpack format.
#pragma once

#include "runtime/model/block.hpp"
#include "runtime/model/encoded_events.hpp"

namespace windlass::decoder {

/// Appends the events of `entry` to `out`, exactly as the JSON format would have written them. Throws a `malformed`
/// error, in which case `out` is unchanged.
void expand_msgpack_entry(std::string_view entry, model::encoded_events& out);

}  // namespace windlass::decoder
