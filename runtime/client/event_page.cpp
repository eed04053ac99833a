#include "runtime/client/event_page.hpp"

#include <algorithm>

#include "runtime/model/fork_event.hpp"

namespace windlass::client {
namespace {

/// windlass and parser2 end an event with its id and `last_in_block`, so the event needs no full scan.
std::optional<std::string_view> parse_event_suffix(std::string_view json, bool& ends_block) {
  constexpr std::string_view block_end = R"(","last_in_block":true})", event_end = R"("})", id_key = R"(,"event_id":")";
  ends_block = json.ends_with(block_end);
  if (!ends_block && !json.ends_with(event_end)) return std::nullopt;
  json.remove_suffix(ends_block ? block_end.size() : event_end.size());
  const auto* const quote = static_cast<const char*>(memrchr(json.data(), '"', json.size()));
  if (quote == nullptr || !std::string_view{json.data(), quote + 1}.ends_with(id_key)) return std::nullopt;
  return std::string_view{quote + 1, json.data() + json.size()};
}

/// The block id precedes every field that has text from the chain, and a nested field would follow a brace.
std::optional<digest> parse_leading_block_id(std::string_view json) {
  constexpr std::string_view key = R"(,"block_id":")";
  const auto prefix = json.substr(0, json.find('{', 1));
  const auto key_offset = prefix.find(key);
  if (key_offset == std::string_view::npos) return std::nullopt;
  return parse_digest(prefix.substr(key_offset + key.size(), 2 * sizeof(digest)));
}

/// Two blocks with one number are always separated by a fork.
bool is_continued_by(const event_position& previous, const event_position& next) {
  return previous.block_num == next.block_num && !previous.ends_block && !previous.is_fork && !next.is_fork &&
         !previous.is_unreadable && !next.is_unreadable;
}

}  // namespace

event_page::event_page(entry_number after_id, entry_list entries, const digest& chain_id)
    : chain_id_{chain_id},
      after_id_{after_id},
      last_id_{entries.entries.empty() ? after_id : entries.entries.back().id},
      encoded_{std::move(entries.events)} {
  encoded_.payloads.shrink_to_fit();
  event_scanner scanner;
  events_.reserve(encoded_.entries.size());
  positions_.reserve(encoded_.entries.size());
  auto payloads = encoded_.payloads.view();
  for (auto& entry : entries.entries) {
    if (entry.begin_index == entry.end_index && !entry.is_replay)
      add_unreadable_entry(entry.id,
                           entry.error.empty() ? "it has no field that contains events" : std::move(entry.error));
    for (auto index = entry.begin_index; index < entry.end_index; ++index) {
      const auto json = payloads.substr(0, encoded_.entries[index].bytes);
      payloads.remove_prefix(json.size());
      const event_position position{.entry_id = entry.id, .ends_entry = index + 1 == entry.end_index};
      if (const auto result = try_invoke([&] { add_event(json, position, scanner); }); !result)
        add_unreadable_entry(entry.id, result.error().message);
    }
  }
  for (auto i = positions_.size(); i > 1; --i)
    if (is_continued_by(positions_[i - 2], positions_[i - 1]))
      positions_[i - 2].remaining_count = positions_[i - 1].remaining_count + 1;
}

void event_page::add_event(std::string_view json, event_position position, event_scanner& scanner) {
  auto parsed_event = parse_event(json, scanner);
  position.block_num = parsed_event.block_num;
  position.is_fork = parsed_event.kind == event_kind::fork;
  const auto event_id = parse_event_suffix(json, position.ends_block);

  // The id is parsed once per block.
  std::optional<digest> known_block_id;
  if (event_id && !position.is_fork)
    known_block_id = !positions_.empty() && is_continued_by(positions_.back(), position) ? positions_.back().block_id
                                                                                         : parse_leading_block_id(json);
  if (known_block_id) {
    position.block_id = *known_block_id;
    position.key = *event_id;
  } else {
    const auto header = scanner.scan_header(json);
    const auto block_id = parse_digest(header.block_id);
    if (!block_id || !header.block_num || header.id.empty())
      throw operation_error{error_kind::malformed, "its event has no valid block number, block id or event id"};
    position.block_id = *block_id;
    position.ends_block = header.last_in_block;
    position.has_cause = position.is_fork && !header.cause.empty();
    position.key = event_id ? *event_id : texts_.emplace_back(header.id);
    // parser2's `forked_from_block` is the orphaned head, which would make a client roll back nothing.
    if (position.is_fork && header.forked_from_block != position.block_num)
      parsed_event.json = texts_.emplace_back(model::format_fork_event(chain_id_, position.block_num, block_id, ""));
  }
  position.key.remove_prefix(position.key.find(':') + 1);
  highest_block_ = std::max(highest_block_, position.block_num);
  events_.push_back(parsed_event);
  positions_.push_back(position);
}

void event_page::add_unreadable_entry(entry_number entry_id, std::string cause) {
  events_.emplace_back();
  positions_.push_back({.entry_id = entry_id, .is_unreadable = true, .key = texts_.emplace_back(std::move(cause))});
}

std::size_t event_page::get_memory_bytes() const {
  return sizeof *this + encoded_.payloads.size() +
         events_.size() * (sizeof(event) + sizeof(event_position) + sizeof(field_signature));
}

std::span<const field_signature> event_page::get_signatures() const {
  std::call_once(signatures_flag_, [this] {
    event_scanner scanner;
    signatures_.reserve(events_.size());
    for (const auto& page_event : events_) signatures_.push_back(compute_signature(page_event, scanner));
  });
  return signatures_;
}

}  // namespace windlass::client
