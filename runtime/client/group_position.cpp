#include "runtime/client/group_position.hpp"

#include "runtime/base/text.hpp"
#include "runtime/client/pending_order.hpp"

namespace windlass::client {
namespace {

// Definitions shared by the scripts below. Redis 6 reports neither `entries-added` nor `max-deleted-entry-id`.
constexpr std::string_view script_prelude = R"(
local stream_key, bookmark_key, lock_key, trimmed_key, checkpoint_key, sync_key, holds_key = unpack(KEYS)
local group_name, consumer_name = ARGV[1], ARGV[2]
local function to_table(list)
  local fields = {}
  for i = 1, #list, 2 do fields[list[i]] = list[i + 1] end
  return fields
end
local function is_before(id, other_id)
  local digits, sequence = id:match('(%d+)-(%d+)')
  local other_digits, other_sequence = other_id:match('(%d+)-(%d+)')
  if digits == other_digits then digits, other_digits = sequence, other_sequence end
  return #digits < #other_digits or (#digits == #other_digits and digits < other_digits)
end
local function read_stream()
  local info = redis.call('EXISTS', stream_key) == 1 and to_table(redis.call('XINFO', 'STREAM', stream_key)) or {}
  local length, added_count = info['length'] or 0, info['entries-added']
  return {length = length, added_count = added_count, removed_count = added_count and added_count - length,
          first_id = length > 0 and info['first-entry'][1], last_id = info['last-generated-id'] or '0-0',
          max_deleted_id = info['max-deleted-entry-id'] or '0-0',
          trim_boundary = redis.call('GET', trimmed_key) or '0-0'}
end
local function is_trimmed(stream, id) return not stream.first_id or is_before(id, stream.first_id) end
local function read_group()
  if redis.call('EXISTS', stream_key) == 0 then return end
  for _, list in ipairs(redis.call('XINFO', 'GROUPS', stream_key)) do
    local group = to_table(list)
    if group.name == group_name then return group end
  end
end
local function set_field(name, value)
  redis.call('HDEL', bookmark_key, name) -- At maxmemory, a script may allocate only after its first write.
  redis.call('HSET', bookmark_key, name, value)
end
local function save_position(stream, id, previous_record)
  local entry = id ~= stream.last_id and redis.call('XRANGE', stream_key, '(' .. id, '+', 'COUNT', 1)[1]
  local record = ('%s %s %.0f %s %s'):format(id, entry and entry[1] or '-', stream.added_count or 0,
                                             stream.max_deleted_id, stream.trim_boundary)
  if record ~= previous_record then set_field('position', record) end
end
)";

// ARGV[3] and later: the position, the number of removed entries when the position was computed, and the bookmark's
// fields and values.
constexpr std::string_view set_position_script = R"(
local id, stream = ARGV[3], read_stream()
if stream.removed_count and stream.removed_count ~= tonumber(ARGV[4]) and is_before(id, stream.last_id) and
   (is_trimmed(stream, id) or is_before(id, stream.max_deleted_id)) then return 0 end
redis.call('DEL', bookmark_key)
if read_group() then
  redis.call('XGROUP', 'DELCONSUMER', stream_key, group_name, consumer_name)
  redis.call('XGROUP', 'SETID', stream_key, group_name, id)
else
  redis.call('XGROUP', 'CREATE', stream_key, group_name, id, 'MKSTREAM')
end
for i = 5, #ARGV, 2 do set_field(ARGV[i], ARGV[i + 1]) end
save_position(stream, id)
return 1)";

// ARGV[3]: the lock token. Returns the fields of `position_check`.
constexpr std::string_view check_position_script = R"(
local group = read_group()
if not group then return redis.error_reply('NOGROUP the consumer group no longer exists') end
local stream, id = read_stream(), group['last-delivered-id']
local bookmark = to_table(redis.call('HGETALL', bookmark_key))
local saved_id, next_id, saved_added_count, saved_max_deleted_id, saved_trim_boundary =
  (bookmark.position or ''):match('(%S+) (%S+) (%S+) (%S+) (%S+)')
if saved_id ~= id and redis.call('GET', lock_key) ~= ARGV[3] then saved_id = nil end
local function increment_id(entry_id)
  local ms, sequence = entry_id:match('(%d+)-(%d+)')
  return #sequence > 15 and entry_id or ('%s-%.0f'):format(ms, sequence + 1)
end

local has_gap, is_unverified = false, false
if saved_id then
  if next_id ~= '-' then
    has_gap = is_trimmed(stream, next_id)
  elseif stream.added_count then
    has_gap = is_trimmed(stream, saved_id) and stream.length < stream.added_count - saved_added_count
  end
  has_gap = has_gap or (stream.max_deleted_id ~= saved_max_deleted_id and is_before(saved_id, stream.max_deleted_id))
  -- The indexer trims past the saved position only if the group was moved, or another reader acknowledged entries.
  if saved_id ~= id and stream.trim_boundary ~= saved_trim_boundary and
     is_before(increment_id(saved_id), stream.trim_boundary) then
    has_gap = false
  end
elseif id == '0-0' then
  is_unverified = stream.removed_count ~= 0
elseif is_before(id, stream.max_deleted_id) then
  has_gap = true
elseif is_trimmed(stream, id) and is_before(id, stream.last_id) and stream.first_id ~= increment_id(id) and
       group['entries-read'] and stream.removed_count > group['entries-read'] then
  has_gap = stream.trim_boundary ~= '0-0' and not is_before(id, stream.trim_boundary)
  is_unverified = not has_gap
end

local gap = bookmark.gap
if has_gap and not gap then
  gap = 'entries after ' .. (saved_id or id) .. ' were removed from the stream before they were delivered'
end
if bookmark.resumeAfter and not gap then
  local first_block, generation, adopted =
    unpack(redis.call('HMGET', checkpoint_key, 'first_block', 'generation', 'adopted'))
  if generation == '1' and adopted ~= '1' and tonumber(first_block) > bookmark.resumeAfter + 1 then
    gap = ('blocks %.0f to %.0f are missing: Redis lost the index, and the new index begins at block %s'):format(
      bookmark.resumeAfter + 1, first_block - 1, first_block)
  elseif stream.length > 0 then
    redis.call('HDEL', bookmark_key, 'resumeAfter')
  end
end
if gap then
  set_field('gap', gap)
  if saved_id and is_before(saved_id, id) then
    for _, entry in ipairs(redis.call('XPENDING', stream_key, group_name, '(' .. saved_id, '+', group.pending + 1)) do
      redis.call('XACK', stream_key, group_name, entry[1])
    end
    redis.call('XGROUP', 'SETID', stream_key, group_name, saved_id)
  end
  return {gap, 0, false}
end
save_position(stream, id, bookmark.position)
return {'', is_unverified and 1 or 0,
        id == stream.last_id and group.pending == 0 and redis.call('HGET', sync_key, 'block_num')})";

// ARGV[3]: the lock token. ARGV[4]: the id of the page's last entry. The pending entries of a new page are contiguous
// and end at ARGV[4], unless the group has been moved since the page was read.
constexpr std::string_view release_page_script = R"(
local group = read_group()
local retained_count = 100
if not group or group.pending <= retained_count or redis.call('GET', lock_key) ~= ARGV[3] then return end
local pending = redis.call('XPENDING', stream_key, group_name, '-', '+', group.pending, consumer_name)
local stream = read_stream()
if #pending <= retained_count or pending[#pending][1] ~= ARGV[4] then return end
-- Removed entries stay pending, so that the next consumer reports them.
if is_trimmed(stream, pending[retained_count][1]) or is_before(pending[retained_count][1], stream.max_deleted_id) then
  return
end
local read_count = group['entries-read']
local lag_arguments = read_count and
                      {'ENTRIESREAD', ('%.0f'):format(math.max(read_count - #pending + retained_count, 0))} or {}
redis.call('XGROUP', 'SETID', stream_key, group_name, pending[retained_count][1], unpack(lag_arguments))
for i = retained_count + 1, #pending do redis.call('XACK', stream_key, group_name, pending[i][1]) end
save_position(stream, pending[retained_count][1]))";

// ARGV[3] and later: the lock token, the expected cursor, the position or '' to leave the group where it is, the hold,
// and the bookmark's fields and values.
constexpr std::string_view save_cursor_script = R"(
if redis.call('GET', lock_key) ~= ARGV[3] then return 'unlocked' end
if (redis.call('HGET', bookmark_key, 'cursor') or '') ~= ARGV[4] then return 'moved' end
local id, hold, group = ARGV[5], ARGV[6], read_group()
redis.call('HDEL', bookmark_key, 'skipBelow', 'partial', 'gap', 'resumeAfter', 'position')
if not group then
  redis.call('XGROUP', 'CREATE', stream_key, group_name, id == '' and '0-0' or id, 'MKSTREAM')
elseif id ~= '' then
  if group.pending > 0 then redis.call('XGROUP', 'DELCONSUMER', stream_key, group_name, consumer_name) end
  if group['last-delivered-id'] ~= id then redis.call('XGROUP', 'SETID', stream_key, group_name, id) end
end
redis.call('HSET', bookmark_key, unpack(ARGV, 7))
if hold == '' then redis.call('HDEL', holds_key, group_name) else redis.call('HSET', holds_key, group_name, hold) end
return 'saved')";

/// Describes the deepest fork that the subscription has not acknowledged and that is no longer in the stream. Returns
/// an empty string if there is none.
std::string describe_removed_fork(redis::connection& redis, const subscription& subscription) {
  const auto& keys = subscription.index_keys;
  const auto group = redis::find_group(redis, keys.stream, subscription.id);
  if (!group) return "";
  for (const auto& [entry_id, block_num] : read_listed_forks(redis, keys)) {
    if (!is_acknowledged(redis, keys.stream, *group, entry_id) &&
        redis.call({"XRANGE", keys.stream, entry_id, entry_id}).items.empty())
      return fmt::format(" A fork is among the removed entries, so first roll back all events after block {}.",
                         block_num);
  }
  return "";
}

void send_group_script(redis::connection& redis, const subscription& subscription, std::string_view script,
                       const std::vector<std::string>& arguments) {
  const auto& keys = subscription.index_keys;
  std::vector<std::string> command{"EVAL", std::string{script_prelude}.append(script), "7"};
  command.insert(command.end(), {keys.stream, subscription.bookmark_key, subscription.lock_key, keys.trimmed,
                                 keys.checkpoint, keys.sync, keys.holds, subscription.id, std::string{consumer_name}});
  command.append_range(arguments);
  redis.send(command);
}

}  // namespace

bool try_set_group_position(redis::connection& redis, const subscription& subscription, const stream_position& position,
                            const stream_state& stream, redis::field_map bookmark_fields) {
  if (position.skip_below_block != 0)
    bookmark_fields.emplace(skip_below_field, std::to_string(position.skip_below_block));
  std::vector arguments{position.after_id, std::to_string(stream.removed_count.value_or(0))};
  for (const auto& [field, value] : bookmark_fields) arguments.insert(arguments.end(), {field, value});
  send_group_script(redis, subscription, set_position_script, arguments);
  return redis.receive().number == 1;
}

void send_position_check(redis::connection& redis, const subscription& subscription, std::string_view lock_token) {
  send_group_script(redis, subscription, check_position_script, {std::string{lock_token}});
}

position_check receive_position_check(redis::connection& redis) {
  const auto result = redis.receive();
  return {.gap = result[0].text,
          .is_unverified = result[1].number == 1,
          .completed_block = parse_number<std::uint32_t>(result[2].text)};
}

void release_page(redis::connection& redis, const subscription& subscription, std::string_view lock_token,
                  std::string_view last_entry_id) {
  send_group_script(redis, subscription, release_page_script, {std::string{lock_token}, std::string{last_entry_id}});
  redis.receive();
}

save_result save_group_cursor(redis::connection& redis, const subscription& subscription, std::string_view lock_token,
                              const cursor_update& update) {
  std::vector arguments{std::string{lock_token}, update.expected_cursor,
                        update.after_id.transform(format_entry_id).value_or(""), update.hold};
  for (const auto& [field, value] : update.bookmark_fields) arguments.insert(arguments.end(), {field, value});
  send_group_script(redis, subscription, save_cursor_script, arguments);
  const auto result = redis.receive().text;
  return result == "saved" ? save_result::saved : result == "moved" ? save_result::moved : save_result::unlocked;
}

void throw_gap_error(redis::connection& redis, const subscription& subscription, std::string_view gap) {
  const auto oldest_position = find_position(redis, subscription.index_keys, start_point::oldest());
  throw operation_error{
      error_kind::data_missing,
      "subscription {} has a gap: {}. The stream now begins {}.{} To accept the loss and continue, run "
      "'windlass reset-subscription' with --to-block oldest, or with a block number",
      escape_unprintable(subscription.id),
      gap,
      describe_position(redis, subscription.index_keys, oldest_position),
      describe_removed_fork(redis, subscription)};
}

}  // namespace windlass::client
