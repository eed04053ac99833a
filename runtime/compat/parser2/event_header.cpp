#include "runtime/compat/parser2/event_header.hpp"

#include <charconv>

namespace windlass::parser2 {

event_header parse_event_header(simdjson::dom::parser& parser, std::string_view json) {
  const auto event = parser.parse(json.data(), json.size());
  const auto get_string = [&](const char* key) {
    std::string_view value;
    return event[key].get(value) == simdjson::SUCCESS ? value : "";
  };
  event_header header;
  // `forked_from_block` is not usable, because parser2 sets it to the orphaned head. A block id begins with the block
  // number.
  if (const auto id = get_string("new_head_block_id"); parse_digest(id))
    std::from_chars(id.data(), id.data() + 2 * sizeof(std::uint32_t), header.first_replaced_block.emplace(), 16);
  std::uint64_t block_num = 0;
  if (const auto id = parse_digest(get_string("block_id"));
      id && event["block_num"].get(block_num) == simdjson::SUCCESS)
    header.block = {static_cast<std::uint32_t>(block_num), *id};
  header.identity = get_string("event_id");
  if (bool is_present = true;
      event["present"].get(is_present) == simdjson::SUCCESS && !is_present && !header.identity.ends_with(":removed"))
    header.identity += ":removed";
  return header;
}

}  // namespace windlass::parser2
