#include "runtime/redis/stream_info.hpp"

namespace windlass::redis {
namespace {

/// Returns nil if the stream does not exist.
reply receive_xinfo(connection& redis) {
  auto response = redis.receive_unchecked();
  if (!response.is_error()) return response;
  if (!response.text.contains("no such key")) throw parse_error_reply(response.text);
  return {};
}

std::optional<std::int64_t> to_optional_number(const reply& number) {
  return number.is_nil() ? std::nullopt : std::optional{number.number};
}

}  // namespace

void send_xinfo_stream(connection& redis, const std::string& stream) {
  redis.send({"XINFO", "STREAM", stream});
}

stream_info receive_stream_info(connection& redis) {
  return parse_stream_info(receive_xinfo(redis));
}

stream_info parse_stream_info(const reply& fields) {
  if (fields.items.empty()) return {};
  stream_info info{.last_generated_id = fields.get_field("last-generated-id").text,
                   .length = fields.get_field("length").number,
                   .entries_added = to_optional_number(fields.get_field("entries-added")),
                   .max_deleted_entry_id = std::nullopt};
  if (const auto& entry = fields.get_field("first-entry"); !entry.items.empty()) info.first_entry_id = entry[0].text;
  if (const auto& id = fields.get_field("max-deleted-entry-id"); !id.is_nil()) info.max_deleted_entry_id = id.text;
  return info;
}

std::uint64_t receive_entries_added(connection& redis) {
  const auto count = receive_stream_info(redis).entries_added;
  if (!count)
    throw operation_error{error_kind::redis_misconfigured, "XINFO STREAM has no entries-added. Use Redis 7.0 or later"};
  return static_cast<std::uint64_t>(*count);
}

std::vector<group_info> parse_groups(const reply& xinfo_reply) {
  std::vector<group_info> groups;
  groups.reserve(xinfo_reply.items.size());
  for (const auto& info : xinfo_reply.items)
    groups.push_back({.name = info.get_field("name").text,
                      .last_delivered_id = info.get_field("last-delivered-id").text,
                      .pending_count = info.get_field("pending").number,
                      .lag = to_optional_number(info.get_field("lag")),
                      .entries_read = to_optional_number(info.get_field("entries-read"))});
  return groups;
}

std::vector<group_info> read_groups(connection& redis, const std::string& stream) {
  redis.send({"XINFO", "GROUPS", stream});
  return parse_groups(receive_xinfo(redis));
}

std::optional<group_info> find_group(connection& redis, const std::string& stream, const std::string& name) {
  for (auto& group : read_groups(redis, stream))
    if (group.name == name) return std::move(group);
  return std::nullopt;
}

}  // namespace windlass::redis
