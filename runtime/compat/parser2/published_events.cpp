#include "runtime/compat/parser2/published_events.hpp"

#include "runtime/compat/parser2/event_header.hpp"

namespace windlass::parser2 {

void remove_published_events(model::decoded_batch& batch, const std::set<std::string>& published_ids) {
  const auto& events = *batch.encoded;
  if (batch.seq != 0 || published_ids.empty() || events.block_ends.empty() ||
      batch.blocks.front().fork != model::fork_cause::none)
    return;
  model::encoded_events kept_events{
      .block_ends = events.block_ends, .counts = events.counts, .failure = events.failure};
  simdjson::dom::parser parser;
  std::uint32_t index = 0;
  events.for_each_payload([&](std::string_view event) {
    const bool is_in_first_block = index < events.block_ends.front();
    ++index;
    if (is_in_first_block && published_ids.contains(parse_event_header(parser, event).identity)) return;
    kept_events.payloads.append(event);
    kept_events.entries.push_back({.bytes = static_cast<std::uint32_t>(event.size()), .event_count = 1});
  });
  for (auto& end : kept_events.block_ends)
    end -= static_cast<std::uint32_t>(events.entries.size() - kept_events.entries.size());
  batch.encoded = std::make_shared<const model::encoded_events>(std::move(kept_events));
}

}  // namespace windlass::parser2
