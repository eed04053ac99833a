#include "runtime/model/fork_event.hpp"

#include <fmt/core.h>

namespace windlass::model {

std::string format_fork_event(const digest& chain_id, std::uint32_t forked_from_block,
                              const std::optional<digest>& new_head_block_id, std::string_view cause) {
  const auto id = to_hex(new_head_block_id.value_or(digest{}));
  return fmt::format(
      R"({{"kind":"fork","chain_id":"{0}","forked_from_block":{1},"new_head_block_id":{2}{3},"event_id":"{0}:f:{1}:{4:.16}"}})",
      to_hex(chain_id), forked_from_block, new_head_block_id ? '"' + id + '"' : "null",
      cause.empty() ? "" : fmt::format(R"(,"cause":"{}")", cause), id);
}

}  // namespace windlass::model
