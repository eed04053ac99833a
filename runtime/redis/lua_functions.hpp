// Lua functions that several scripts begin with.
#pragma once

#include <string_view>

namespace windlass::redis::lua {

/// KEYS[1] must be the stream.
inline constexpr std::string_view stream_functions = R"(
local stream = KEYS[1]

local function is_below(lhs, rhs)
  local function pad_id(id)
    local ms, seq = id:match('(%d+)-(%d+)')
    return ('0'):rep(20 - #ms) .. ms .. ('0'):rep(20 - #seq) .. seq
  end
  return pad_id(lhs) < pad_id(rhs)
end
local function get_next_id(id)
  local ms, seq = id:match('(%d+)-(%d+)')
  return #seq > 15 and id or ('%s-%.0f'):format(ms, seq + 1)
end
local function get_field(list, name)
  for i = 1, #list, 2 do if list[i] == name then return list[i + 1] end end
end
local function find_entry(start_id)
  return redis.call('XRANGE', stream, start_id, '+', 'COUNT', 1)[1]
end
local function find_last_entry(end_id)
  return redis.call('XREVRANGE', stream, end_id, '-', 'COUNT', 1)[1]
end
)";

/// Reads the headers of entries. Follows `stream_functions`.
/// ARGV: the names of the ordinal field, the msgpack field and the JSON field.
inline constexpr std::string_view entry_functions = R"lua(
local function is_replay(entry) return get_field(entry[2], 'replayFor') ~= nil end
local function get_ordinal(entry) return tonumber(get_field(entry[2], ARGV[1]) or '') end

-- Like find_entry, but skips replayed dead letters.
local function find_chain_entry(start_id)
  local entry = find_entry(start_id)
  while entry and is_replay(entry) do entry = find_entry('(' .. entry[1]) end
  return entry
end

-- In a msgpack entry only ids and the block time precede the key "events", whose array has a 16-bit length.
local function count_events(entry)
  local high, low = (get_field(entry[2], ARGV[2]) or ''):match('\166events\220(.)(.)')
  return high and high:byte() * 256 + low:byte() or 1
end

-- Returns the block id in lowercase hex, or nil. Only the header is searched, so chain data cannot supply a match.
local function find_block_id(entry)
  local packed = get_field(entry[2], ARGV[2])
  if packed then
    -- The map begins with chain_id (44 bytes), block_num (at most 15) and block_id (43).
    local id = packed:sub(45, 102):match('\168block_id\196\32(' .. ('.'):rep(32) .. ')')
    return id and ('%02x'):rep(32):format(id:byte(1, 32))
  end
  -- windlass and parser2 write the id before the first nested value. A quote within a string is escaped.
  local header = (get_field(entry[2], ARGV[3]) or ''):match('^{[^{%[]*') or ''
  local id = header:match('[{,]"block_id":"(%x+)"') or header:match('[{,]"new_head_block_id":"(%x+)"')
  return id and #id == 64 and id:lower() or nil
end
)lua";

}  // namespace windlass::redis::lua
