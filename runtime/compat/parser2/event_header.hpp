// The fields of a JSON event that parser2's and windlass's forms have in common.
#pragma once

#include <simdjson.h>

#include "runtime/model/node_status.hpp"

namespace windlass::parser2 {

struct event_header {
  std::optional<std::uint32_t> first_replaced_block;  ///< Set only for a fork event.
  std::optional<model::block_position> block;
  /// Equal for parser2's and windlass's forms of an event. parser2 used the same event id for the removal of a row and
  /// for its reinsertion, so a removal always has the suffix `:removed` here.
  std::string identity;
};

event_header parse_event_header(simdjson::dom::parser& parser, std::string_view json);

}  // namespace windlass::parser2
