#include "runtime/client/entry_list.hpp"

#include "runtime/client/entry_reader.hpp"
#include "runtime/redis/entries.hpp"

namespace windlass::client {

entry_list::entry_list(std::span<const redis::reply> replies) {
  for (const auto& reply : replies) {
    add_entry(reply[0].text);
    for (const auto& part : reply[1].items) add_field_part(part.text);
  }
}

void entry_list::add_entry(std::string_view entry_id) {
  is_full_ = input_bytes > max_page_bytes;
  if (is_full_) return;
  const auto index = events.entries.size();
  entries.push_back({.id = parse_entry_id(entry_id),
                     .begin_index = index,
                     .end_index = index,
                     .begin_offset = events.payloads.size()});
  field_name_.reset();
}

void entry_list::add_field_part(std::string_view text) {
  if (is_full_ || entries.empty()) return;
  input_bytes += text.size();
  if (!field_name_) {
    field_name_ = text;
    return;
  }
  auto& last = entries.back();
  if (field_name_ == replay_field) {
    last.is_replay = true;
    remove_last_events();
  } else if (!last.is_replay && last.error.empty()) {
    const auto result = try_invoke([&] { redis::append_field_events(*field_name_, text, events); });
    if (!result) {
      last.error = result.error().message;
      remove_last_events();
    }
  }
  last.end_index = events.entries.size();
  field_name_.reset();
}

void entry_list::remove_last_events() {
  events.entries.resize(entries.back().begin_index);
  events.payloads.truncate(entries.back().begin_offset);
}

}  // namespace windlass::client
