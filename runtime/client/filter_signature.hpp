// A Bloom filter of an event's fields. When many readers share an event, it lets most of them reject the event without
// parsing it.
#pragma once

#include <bitset>

#include "runtime/client/event_scanner.hpp"

namespace windlass::client {

using field_signature = std::bitset<256>;

field_signature compute_signature(const event& stream_event, event_scanner& scanner);
/// The signature of an event that matches `event_filter` has at least these bits.
field_signature compute_signature(const filter& event_filter);

}  // namespace windlass::client
