// Serialization of the messages that are sent between hosts. CAF finds these functions by argument-dependent lookup.
#pragma once

// CAF 0.17 uses uint64_t without including its header.
#include <cstdint>

#include <caf/error.hpp>
#include <caf/fwd.hpp>

#include "messages/values.hpp"

namespace windlass::msg {

template <class T, class... Types>
concept one_of = (std::same_as<T, Types> || ...);

template <class T>
concept network_message = one_of<T, decode_request, decode_response, host_heartbeat, scale_request, scale_response,
                                 status_request, status_tree>;

template <network_message T>
caf::error inspect(caf::serializer& sink, T& message);
template <network_message T>
caf::error inspect(caf::deserializer& source, T& message);

}  // namespace windlass::msg
