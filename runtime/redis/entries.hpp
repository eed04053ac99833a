// Reads stream entries of either format as JSON events.
#pragma once

#include "runtime/model/block.hpp"
#include "runtime/model/encoded_events.hpp"
#include "runtime/redis/connection.hpp"

namespace windlass::redis {

/// Appends the events of one field of an entry to `output`, or nothing if it is neither format's field. Throws a
/// `malformed` error for invalid msgpack.
void append_field_events(std::string_view field_name, std::string_view value, model::encoded_events& output);

/// Appends the events of `entry`, an item of an XRANGE or XREAD reply. Appends nothing if the entry was deleted.
void append_events(const reply& entry, model::encoded_events& output);

}  // namespace windlass::redis
