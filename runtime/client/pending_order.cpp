#include "runtime/client/pending_order.hpp"

namespace windlass::client {
namespace {

// A script counts the entries without transferring them to the client.
// KEYS: the stream. ARGV: the group, the exclusive start id, the last delivered id.
constexpr std::string_view later_entry_script = R"(
local pending_count = #redis.call('XPENDING', KEYS[1], ARGV[1], ARGV[2], '+', 100000)
return #redis.call('XRANGE', KEYS[1], ARGV[2], ARGV[3], 'COUNT', pending_count + 1) > pending_count and 1 or 0)";

}  // namespace

bool is_acknowledged(redis::connection& redis, const std::string& stream, const redis::group_info& group,
                     const std::string& entry_id) {
  return parse_entry_id(entry_id) <= parse_entry_id(group.last_delivered_id) &&
         redis.call({"XPENDING", stream, group.name, entry_id, entry_id, "1"}).items.empty();
}

bool is_orphaned_by_acknowledged_fork(redis::connection& redis, const subscription& subscription,
                                      std::span<const listed_fork> forks, const std::string& entry_id,
                                      std::uint32_t block_num) {
  const auto& keys = subscription.index_keys;
  std::optional<redis::group_info> group;
  for (const auto& fork : forks) {
    if (fork.block_num >= block_num || parse_entry_id(fork.entry_id) <= parse_entry_id(entry_id)) continue;
    if (!group) group = redis::find_group(redis, keys.stream, subscription.id);
    if (group && is_acknowledged(redis, keys.stream, *group, fork.entry_id)) return true;
  }
  return false;
}

bool has_acknowledged_later_entry(redis::connection& redis, const subscription& subscription,
                                  const std::string& entry_id) {
  const auto& stream = subscription.index_keys.stream;
  const auto group = redis::find_group(redis, stream, subscription.id);
  if (!group || parse_entry_id(group->last_delivered_id) <= parse_entry_id(entry_id)) return false;
  // The indexer deletes acknowledged entries that follow a pending entry.
  return read_stream_state(redis, stream).max_deleted_id >= parse_entry_id(entry_id) ||
         redis.call(
                  {"EVAL", later_entry_script, "1", stream, subscription.id, '(' + entry_id, group->last_delivered_id})
                 .number == 1;
}

}  // namespace windlass::client
