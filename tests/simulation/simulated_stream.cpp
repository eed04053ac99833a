#include "tests/simulation/simulated_stream.hpp"

#include "runtime/redis/entries.hpp"
#include "runtime/redis/keys.hpp"

namespace windlass::test {

stream_entry::stream_entry(client::entry_number entry_id, std::uint64_t first_ordinal, std::string_view payload,
                           const model::checkpoint_record& checkpoint)
    : id{entry_id}, ordinal{first_ordinal}, reply{.type = redis::reply::kind::array}, chain_id_{checkpoint.chain_id} {
  const auto make_text = [](std::string_view text) {
    return redis::reply{.type = redis::reply::kind::text, .text = std::string{text}};
  };
  const bool is_json = checkpoint.format == model::stream_format::json;
  reply.items = {make_text(client::format_entry_id(id)), {.type = redis::reply::kind::array}};
  reply.items[1].items = {make_text(is_json ? redis::json_field : redis::msgpack_field), make_text(payload)};
  model::encoded_events encoded;
  redis::append_events(reply, encoded);
  encoded.for_each_payload([this](std::string_view json) { events.push_back(summarize_event(json)); });
}

const client::page_ptr& stream_entry::get_page() const {
  if (!page_)
    page_ = std::make_shared<const client::event_page>(0, client::entry_list{std::span{&reply, 1}}, chain_id_);
  return page_;
}

std::span<const entry_ptr> simulated_stream::get_entries_after(client::entry_number after_id) const {
  const auto remaining = std::span{entries}.subspan(removed_count);
  return {std::ranges::upper_bound(remaining, after_id, {}, &stream_entry::id), remaining.end()};
}

std::uint64_t simulated_stream::count_events_from(std::size_t first_index) const {
  if (first_index >= entries.size()) return 0;
  return entries.back()->ordinal + entries.back()->events.size() - entries[first_index]->ordinal;
}

std::size_t simulated_stream::find_needed_index() const {
  auto needed_index = delivered_count;
  for (const auto& [group_name, delivered_id] : groups)
    needed_index = std::min(needed_index, entries.size() - get_entries_after(delivered_id).size());
  return needed_index;
}

}  // namespace windlass::test
