// The Lua scripts of `backlog_monitor`. Each begins with the functions in `lua` and with `common_functions`.
//
// They have no shebang line, so Redis checks maxmemory only at their first write, and always allows XTRIM and XDEL.
#pragma once

#include <string_view>

namespace windlass::redis::backlog_scripts {

/// Follows `lua::trim_functions`. Additional KEYS: holds.
inline constexpr std::string_view common_functions = R"(
-- Returns the groups, and the lowest of their last-delivered ids.
local function read_groups()
  local groups, delivered_id = {}, nil
  for i, info in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
    local id = get_field(info, 'last-delivered-id')
    groups[i] = {name = get_field(info, 'name'), delivered_id = id, pending_count = get_field(info, 'pending')}
    if not delivered_id or is_below(id, delivered_id) then delivered_id = id end
  end
  return groups, delivered_id
end
)";

/// This is a single script, so that no group is created or rewound between finding `min_id` and trimming to it.
/// Additional ARGV: trim, measure bytes. Returns field names and values.
inline constexpr std::string_view summary = R"(
if redis.call('EXISTS', stream) == 0 then return {'published', published_count, 'bytes', 0} end
local groups, delivered_id = read_groups()

-- Returns the lowest id that a group still needs, ignoring pending entries below start_id, and that group's name.
local function find_needed_id(start_id)
  local lowest_id, group_name
  for _, group in ipairs(groups) do
    local id = get_next_id(group.delivered_id)
    local pending = group.pending_count > 0 and redis.call('XPENDING', stream, group.name, start_id, '+', 1)[1]
    if pending and is_below(pending[1], id) then id = pending[1] end
    if not lowest_id or is_below(id, lowest_id) then lowest_id, group_name = id, group.name end
  end
  return lowest_id, group_name
end

local min_id, group_name = find_needed_id('-')
local should_trim, trimmed_count = ARGV[5] == '1', 0
local trim_end_id = min_id or '18446744073709551615-0'
if should_trim and keep_count then
  trimmed_count = trim_unkept_below(trim_end_id)
elseif should_trim and min_id then
  trimmed_count = trim_below(min_id)
end
local needed_entry = min_id and find_entry(min_id)

local first_entry = find_entry('-')
local is_keep_limited = should_trim and keep_count ~= nil and first_entry ~= nil and
                        is_below(first_entry[1], trim_end_id)
local has_retained = first_entry and is_below(first_entry[1], boundary)
if has_retained then
  first_entry = find_entry(boundary)
  -- Report the group that blocks trimming after the boundary, rather than one that only retains single entries.
  local tail_min_id, tail_group_name = find_needed_id(boundary)
  local tail_needed_entry = tail_min_id and find_entry(tail_min_id)
  if tail_needed_entry then group_name, needed_entry = tail_group_name, tail_needed_entry end
end

local irreversible_group, catch_up_group, catch_up_block = false, false, 0
for _, group in ipairs(groups) do
  local hold = redis.call('HGET', KEYS[5], group.name) or ''
  local block_num = hold:match('^%d+$') and math.min(tonumber(hold), 4294967295) or 0
  if hold == 'irreversible' then irreversible_group = irreversible_group or group.name end
  if block_num > catch_up_block then catch_up_group, catch_up_block = group.name, block_num end
end

local finality = redis.call('HMGET', checkpoint_key, 'final_events', 'irreversible')
local final_count = tonumber(finality[1]) or 0
local function are_final_entries_delivered()
  local unread_entry = find_chain_entry(get_next_id(delivered_id))
  if not unread_entry then return true end
  -- A block id begins with the block number. The chunks of a final state snapshot are above `irreversible` too.
  local block_id = (final_count == 0 or final_count < published_count) and find_block_id(unread_entry)
  return block_id and tonumber(block_id:sub(1, 8), 16) > (tonumber(finality[2]) or 0) or false
end

local ordinal = first_entry and get_ordinal(first_entry)
local bytes = ARGV[6] == '1' and redis.pcall('MEMORY', 'USAGE', stream, 'SAMPLES', 0)
return {
  'published', published_count,
  'trimmed', trimmed_count,
  'length', redis.call('XLEN', stream),
  'tail-events', ordinal and math.max(published_count - ordinal, 0) or not first_entry and 0,
  'bytes', type(bytes) == 'number' and bytes,
  'slowest-group', needed_entry and group_name or '',
  'oldest-needed-id', needed_entry and needed_entry[1] or '',
  'all-delivered', delivered_id ~= nil and not find_entry(get_next_id(delivered_id)),
  'final-delivered', irreversible_group and are_final_entries_delivered(),
  'final-events', final_count,
  'irreversible-group', irreversible_group,
  'catch-up-group', catch_up_group,
  'catch-up-block', catch_up_block,
  'keep-limited', is_keep_limited,
  'oldest-pending-id', min_id and not is_keep_limited and not is_below(delivered_id, min_id) and min_id or '',
  'retained-end-id', has_retained and boundary or ''})";

/// One step of a sweep. Additional ARGV: the first id; the id to stop before, or '' to delete acknowledged entries;
/// the number of entries that the earlier steps kept.
/// Returns field names and values, with `next-id` unless the sweep is complete.
inline constexpr std::string_view sweep_step = R"(
local page_size, max_entries, max_bytes = 32, 1024, 4 * 1024 * 1024
if redis.call('EXISTS', stream) == 0 then return {} end
local start_id, should_delete = ARGV[5], ARGV[6] == ''
local groups, delivered_id = read_groups()
if should_delete and not delivered_id then return {} end
local end_id = should_delete and delivered_id or ARGV[6] == '+' and '+' or '(' .. ARGV[6]

local function find_pending_ids(first_id, last_id)
  local ids = {}
  for _, group in ipairs(groups) do
    -- A pending list can include entries that no longer exist, so it can be longer than the page.
    local from_id = group.pending_count > 0 and first_id
    while from_id do
      local list = redis.call('XPENDING', stream, group.name, from_id, last_id, page_size + 1)
      for _, pending in ipairs(list) do ids[pending[1]] = true end
      from_id = #list > page_size and '(' .. list[#list][1]
    end
  end
  return ids
end

-- Whether xtrim.keepEvents applies to the entry, which follows preceding_count remaining entries.
local length, is_msgpack = redis.call('XLEN', stream), keep_count and is_msgpack_stream()
local function must_keep(entry, preceding_count)
  if not keep_count or is_below(entry[1], boundary) then return false end
  if is_msgpack then
    local chain_entry = is_replay(entry) and find_chain_entry(entry[1]) or entry
    return has_kept_events(chain_entry)
  end
  return length - preceding_count <= keep_count
end

local kept_entries, deleted_count, visited_count, visited_bytes = {}, 0, 0, 0
local next_id, last_deleted_id, newest_deleted_entry, is_keep_limited = start_id, nil, nil, false
while next_id and visited_count < max_entries and visited_bytes < max_bytes do
  local page = redis.call('XRANGE', stream, next_id, end_id, 'COUNT', page_size)
  local pending_ids = should_delete and #page > 0 and find_pending_ids(page[1][1], page[#page][1])
  local acknowledged_ids = {}
  for _, entry in ipairs(page) do
    local bytes = #entry[2][2]
    if not pending_ids or pending_ids[entry[1]] then
      table.insert(kept_entries, {id = entry[1], events = count_events(entry), bytes = bytes})
    elseif must_keep(entry, ARGV[7] + visited_count) then
      is_keep_limited = true
      break
    else
      table.insert(acknowledged_ids, entry[1])
      if not is_replay(entry) then newest_deleted_entry = entry end
    end
    visited_count = visited_count + 1
    visited_bytes = visited_bytes + bytes
  end
  if #acknowledged_ids > 0 then
    deleted_count = deleted_count + redis.call('XDEL', stream, unpack(acknowledged_ids))
    last_deleted_id = acknowledged_ids[#acknowledged_ids]
  end
  next_id = #page == page_size and not is_keep_limited and get_next_id(page[#page][1])
end

if last_deleted_id then record_removal(deleted_count, newest_deleted_entry, last_deleted_id) end
if last_deleted_id and last_deleted_id == delivered_id then
  -- Redis reports a null lag for a group at or below max-deleted-entry-id, although the group has read that entry.
  -- Consumers monitor their lag, so that field is lowered by one id, if XSETID is permitted.
  local ms, seq = delivered_id:match('(%d+)-(%d+)')
  local previous_id = seq == '0' and ('%.0f-18446744073709551615'):format(ms - 1) or ('%s-%.0f'):format(ms, seq - 1)
  local info = redis.call('XINFO', 'STREAM', stream)
  if get_field(info, 'max-deleted-entry-id') == delivered_id then
    redis.pcall('XSETID', stream, get_field(info, 'last-generated-id'), 'MAXDELETEDID', previous_id)
  end
end

local kept_events, kept_bytes, retained_events, retained_bytes = 0, 0, 0, 0
for _, entry in ipairs(kept_entries) do
  kept_events, kept_bytes = kept_events + entry.events, kept_bytes + entry.bytes
  if is_below(entry.id, boundary) then retained_events, retained_bytes = kept_events, kept_bytes end
end
return {
  'next-id', next_id,
  'deleted-count', deleted_count,
  'keep-limited', is_keep_limited,
  'kept-count', #kept_entries,
  'kept-events', kept_events,
  'kept-bytes', kept_bytes,
  'retained-events', retained_events,
  'retained-bytes', retained_bytes,
  'starts-below-boundary', is_below(start_id, boundary)})";

}  // namespace windlass::redis::backlog_scripts
