// The Lua functions with which the scripts of `backlog_monitor` remove entries and record the removal.
#pragma once

#include <string_view>

namespace windlass::redis::lua {

/// Follows `entry_functions`. KEYS: stream, trim boundary, last trimmed entry, checkpoint.
/// Additional ARGV: the number of events to keep, or '' if `xtrim.keepEvents` is not set.
inline constexpr std::string_view trim_functions = R"(
local boundary_key, record_key, checkpoint_key = KEYS[2], KEYS[3], KEYS[4]
local keep_count = tonumber(ARGV[4])
local published_count = tonumber(redis.call('HGET', checkpoint_key, 'events')) or 0
local boundary = redis.call('GET', boundary_key) or '0-0'

-- Updates the record of the last trimmed entry and the boundary, after the removal of removed_count entries up to
-- last_id. The new boundary defaults to the id after last_id.
-- newest_entry is the newest of those that is not a replay: nil if there is none, and false if it is unknown.
local function record_removal(removed_count, newest_entry, last_id, new_boundary)
  local info = redis.call('XINFO', 'STREAM', stream)
  local total_count = get_field(info, 'entries-added') - get_field(info, 'length')
  local id, block_id, recorded_count = (redis.call('GET', record_key) or ''):match('^(%d+%-%d+) (%S+) (%d+)$')
  -- The count differs if another program has removed entries.
  if newest_entry == false or tonumber(recorded_count or '') ~= total_count - removed_count then id = nil end
  if newest_entry then
    local newest_id = newest_entry[1]
    -- Without a valid record, only the boundary and XDEL's maximum show whether a newer entry was removed before.
    local is_newest = id and is_below(id, newest_id) or not id and not is_below(newest_id, boundary) and
                      not is_below(last_id, get_field(info, 'max-deleted-entry-id'))
    if is_newest then id, block_id = newest_id, find_block_id(newest_entry) or '-' end
  end
  if id then
    redis.call('SET', record_key, ('%s %s %.0f'):format(id, block_id, total_count))
  else
    redis.call('DEL', record_key)
  end
  new_boundary = new_boundary or get_next_id(last_id)
  if is_below(boundary, new_boundary) then
    redis.call('SET', boundary_key, new_boundary)
    boundary = new_boundary
  end
end

-- Returns the newest entry below end_id that is not a replay, and the id of the newest entry of any kind.
local function find_chain_entry_below(end_id)
  local entry = find_last_entry('(' .. end_id)
  local last_id = entry and entry[1]
  while entry and is_replay(entry) do entry = find_last_entry('(' .. entry[1]) end
  return entry, last_id
end

-- Removes the entries below min_id and returns their number. The trim is exact: with MINID ~ Redis may remove nothing
-- at all, and a pause would never end.
local function trim_below(min_id)
  local newest_entry, last_id = find_chain_entry_below(min_id)
  if not last_id then return 0 end
  local removed_count = redis.call('XTRIM', stream, 'MINID', min_id)
  -- min_id can be beyond the end of the stream, in the id range of future entries.
  record_removal(removed_count, newest_entry, last_id, find_entry(min_id) and min_id)
  return removed_count
end

-- Like trim_below, but removes at most max_count entries. Redis cannot return the id at an offset, so an approximate
-- trim first removes whole nodes, and only the remaining entries are read.
local function trim_oldest(min_id, max_count)
  local exact_step_count = 32
  if max_count <= 0 then return 0 end
  local newest_entry = find_chain_entry_below(min_id)
  local removed_count = newest_entry and max_count > exact_step_count and
      redis.call('XTRIM', stream, 'MINID', '~', newest_entry[1], 'LIMIT', max_count - exact_step_count) or 0
  local entries = redis.call('XRANGE', stream, '-', '(' .. min_id, 'COUNT', max_count - removed_count)
  if #entries == 0 then return 0 end
  newest_entry = nil
  if removed_count > 0 then newest_entry = false end
  for _, entry in ipairs(entries) do
    if not is_replay(entry) then newest_entry = entry end
  end
  local last_id = entries[#entries][1]
  removed_count = removed_count + redis.call('XTRIM', stream, 'MINID', get_next_id(last_id))
  record_removal(removed_count, newest_entry, last_id)
  return removed_count
end

local function is_msgpack_stream()
  return redis.call('HGET', checkpoint_key, 'stream_format') == 'msgpack'
end

-- Whether the entry of a msgpack stream contains one of the newest keep_count events. An ordinal beyond
-- published_count belongs to an index whose checkpoint was lost.
local function has_kept_events(entry)
  local ordinal = get_ordinal(entry)
  local following_count = ordinal and published_count - ordinal - count_events(entry) or -1
  return following_count >= 0 and following_count < keep_count
end

-- Returns the lowest id from which all entries of a msgpack stream up to last_entry have kept events.
local function find_keep_id(last_entry)
  local function find_lowest_number(low, high, format_id)
    while low < high do
      local middle = math.floor((low + high) / 2)
      local entry = find_chain_entry(format_id(middle))
      if not entry or has_kept_events(entry) then high = middle else low = middle + 1 end
    end
    return low
  end
  local function get_ms(entry) return tonumber(entry[1]:match('^%d+')) end
  local function format_ms(ms) return ('%.0f'):format(ms) end
  local first_entry = find_chain_entry('-')
  if has_kept_events(first_entry) then return '0-1' end
  local ms = format_ms(find_lowest_number(get_ms(first_entry) + 1, get_ms(last_entry) + 1, format_ms) - 1)
  local function format_seq(seq) return ('%s-%.0f'):format(ms, seq) end
  return format_seq(find_lowest_number(0, tonumber(find_last_entry(ms)[1]:match('%d+$')) + 1, format_seq))
end

-- Removes the entries below needed_id, except those with the newest keep_count events. Returns their number.
local function trim_unkept_below(needed_id)
  if not is_msgpack_stream() then return trim_oldest(needed_id, redis.call('XLEN', stream) - keep_count) end
  local entry = find_chain_entry_below(needed_id)
  return trim_below(entry and has_kept_events(entry) and find_keep_id(entry) or needed_id)
end
)";

}  // namespace windlass::redis::lua
