#include "runtime/redis/abi_retention.hpp"

namespace windlass::redis {
namespace {

// These operations are scripts, and thus atomic, because other processes (backfills, scans and imports) share the ABI
// bytes.

// Creates a reference count for ABI bytes that are about to be stored for the first time.
// KEYS: abi_bytes, abi_references. ARGV: hashes.
constexpr std::string_view create_counts_script = R"(
for _, hash in ipairs(ARGV) do
  if redis.call('HEXISTS', KEYS[1], hash) == 0 then redis.call('HSETNX', KEYS[2], hash, 0) end
end)";

// Removes parser2's copies of the versions that a fork orphans. KEYS: abi_reversible. ARGV: first block, key prefix.
constexpr std::string_view roll_back_parser2_script = R"(
for _, text in ipairs(redis.call('ZRANGEBYSCORE', KEYS[1], ARGV[1], '+inf')) do
  redis.call('ZREMRANGEBYSCORE', ARGV[2] .. text:match('^(.-):'), ARGV[1], '+inf')
end)";

// A version is tracked from its commit until an irreversible block supersedes it. It is stored as
// `account:block:hash:size:flags`, first in `reversible` and then in `current`. The flags are `x` if the filter
// excluded the account, and `m` if a tombstone (a `pruned` member) precedes the version. One tombstone represents
// consecutive pruned versions, so the number of tombstones is bounded too.
// `usage` stores the size of superseded versions under `account` and `#superseded`, the size of reversible versions
// under `+account` and `#reversible`, and each account's newest reversible version under `@account`.
constexpr std::string_view retention_script = R"(
local bytes, references, versions, reversible, current, usage = unpack(KEYS)
local rollback_from, irreversible, parser2_prefix = ARGV[1], ARGV[2], ARGV[3]
local account_budget, configured_budget = tonumber(ARGV[4]), tonumber(ARGV[5])
local reversible_account_budget, first_version_index = tonumber(ARGV[6]), 7
local call, member_bytes, total_budget = redis.call, 256, nil

local function get_total_budget()
  if not total_budget then
    local info = redis.pcall('INFO', 'memory')
    local maxmemory = type(info) == 'string' and tonumber(info:match('\nmaxmemory:(%d+)')) or 0
    total_budget = maxmemory > 0 and math.min(configured_budget, maxmemory / 4) or configured_budget
  end
  return total_budget
end
local function parse_version(text)
  local account, block, hash, size, flags = text:match('^(.-):(%d+):(%w+):(%d+):(%a*)$')
  return {account = account, block = block, hash = hash, size = tonumber(size), flags = flags}
end
local function format_version(version)
  return table.concat({version.account, version.block, version.hash, version.size, version.flags}, ':')
end
local function format_member(version, hash) return version.account .. ':' .. version.block .. ':' .. hash end
local function get_usage(field) return tonumber(call('HGET', usage, field)) or 0 end
local function add_usage(field, amount)
  if amount ~= 0 and call('HINCRBY', usage, field, amount) <= 0 then call('HDEL', usage, field) end
end
local function get_parser2_bytes(version) return parser2_prefix == '' and 0 or math.ceil(version.size * 4 / 3) end
local function add_reversible_usage(version, sign)
  local amount = sign * (version.size + get_parser2_bytes(version))
  add_usage('#reversible', amount)
  add_usage('+' .. version.account, amount)
end
local function release_bytes(version)
  if call('HEXISTS', references, version.hash) == 1 and call('HINCRBY', references, version.hash, -1) <= 0 then
    call('HDEL', references, version.hash)
    call('HDEL', bytes, version.hash)
  end
end
local function prune_version(version)
  release_bytes(version)
  if parser2_prefix ~= '' then
    call('ZREMRANGEBYSCORE', parser2_prefix .. version.account, version.block, version.block)
  end
  call('ZREM', versions, format_member(version, version.hash))
  if version.flags:find('m') then
    call('ZREM', versions, format_member(version, 'pruned'))
  else
    call('ZADD', versions, version.block, format_member(version, 'pruned'))
  end
end
local function remove_reversible(text)
  local version = parse_version(text)
  call('ZREM', reversible, text)
  add_reversible_usage(version, -1)
  if call('HGET', usage, '@' .. version.account) == text then call('HDEL', usage, '@' .. version.account) end
  return version
end
local function try_keep_superseded(version, successor)
  if version.hash == 'pruned' or (version.flags:find('x') and successor.flags:find('x')) then return false end
  local cost = member_bytes + get_parser2_bytes(version) + call('HEXISTS', references, version.hash) * version.size
  if get_usage(version.account) + cost > account_budget or get_usage('#superseded') + cost > get_total_budget() then
    return false
  end
  add_usage(version.account, cost)
  add_usage('#superseded', cost)
  call('HDEL', references, version.hash)
  return true
end

-- New versions are counted first, because a fork often sets the same ABI again.
for i = first_version_index, #ARGV do
  local hash = parse_version(ARGV[i]).hash
  if call('HEXISTS', references, hash) == 1 then call('HINCRBY', references, hash, 1) end
end
if rollback_from ~= '' then
  for _, text in ipairs(call('ZRANGEBYSCORE', reversible, rollback_from, '+inf')) do
    release_bytes(remove_reversible(text))
  end
end
if rollback_from == '0' then
  for _, text in ipairs(call('HVALS', current)) do release_bytes(parse_version(text)) end
  call('DEL', current, usage)
end

for i = first_version_index, #ARGV do
  local version = parse_version(ARGV[i])
  if tonumber(version.block) > tonumber(irreversible) then
    local previous = call('HGET', usage, '@' .. version.account)
    -- An account within its own budget keeps its versions, regardless of the usage of other accounts.
    if previous and get_usage('+' .. version.account) > reversible_account_budget and
       get_usage('#reversible') + version.size > get_total_budget() then
      previous = remove_reversible(previous)
      prune_version(previous)
      previous.hash, previous.size = 'pruned', 0
      call('ZADD', reversible, previous.block, format_version(previous))
    end
    call('HSET', usage, '@' .. version.account, ARGV[i])
  end
  call('ZADD', reversible, version.block, ARGV[i])
  add_reversible_usage(version, 1)
end

for _, text in ipairs(call('ZRANGEBYSCORE', reversible, '-inf', irreversible)) do
  local version = remove_reversible(text)
  local previous = call('HGET', current, version.account)
  previous = previous and parse_version(previous)
  if previous and not try_keep_superseded(previous, version) then
    prune_version(previous)
    version.flags = version.flags .. 'm'
  end
  call('HSET', current, version.account, format_version(version))
end)";

// KEYS: abi_usage. ARGV: account.
constexpr std::string_view reset_usage_script = R"(
local used_bytes = redis.call('HGET', KEYS[1], ARGV[1])
if used_bytes then
  redis.call('HDEL', KEYS[1], ARGV[1])
  redis.call('HINCRBY', KEYS[1], '#superseded', '-' .. used_bytes)
end)";

}  // namespace

command_list add_retention_commands(const key_set& keys, const model::commit& commit, command_list store_commands) {
  std::vector<std::string> create_counts{"EVAL", std::string{create_counts_script}, "2", keys.abi_bytes,
                                         keys.abi_references};
  const auto size_without_hashes = create_counts.size();
  std::vector<std::string> apply_retention{"EVAL",
                                           std::string{retention_script},
                                           "6",
                                           keys.abi_bytes,
                                           keys.abi_references,
                                           keys.abi_versions,
                                           keys.abi_reversible,
                                           keys.abi_current,
                                           keys.abi_usage,
                                           commit.roll_back_from ? std::to_string(*commit.roll_back_from) : "",
                                           std::to_string(commit.checkpoint.irreversible),
                                           commit.checkpoint.is_adopted ? keys.get_parser2_abi_key("") : "",
                                           std::to_string(limits::superseded_abi_bytes_per_account),
                                           std::to_string(limits::superseded_abi_bytes),
                                           std::to_string(limits::reversible_abi_bytes_per_account)};
  for (const auto& version : commit.abi_versions) {
    if (version.retention == model::abi_retention::permanent) continue;
    const stored_version stored{version.account, version.block_num, version.abi ? version.abi->hash : model::no_abi};
    apply_retention.push_back(fmt::format("{}:{}:{}", stored.format_member(),
                                          version.abi ? version.abi->packed.size() : 0,
                                          version.retention == model::abi_retention::until_superseded ? "x" : ""));
    if (version.abi) create_counts.push_back(to_hex(version.abi->hash));
  }
  if (create_counts.size() > size_without_hashes)
    store_commands.insert(store_commands.begin(), std::move(create_counts));
  // A rollback from block 0 means that the index is adopted again, in which case parser2's keys are authoritative.
  if (commit.checkpoint.is_adopted && commit.roll_back_from > 0U)
    store_commands.insert(store_commands.begin(),
                          {"EVAL", std::string{roll_back_parser2_script}, "1", keys.abi_reversible,
                           std::to_string(commit.roll_back_from.value()), keys.get_parser2_abi_key("")});
  store_commands.push_back(std::move(apply_retention));
  return store_commands;
}

void reset_abi_usage(connection& redis, const key_set& keys, name account) {
  redis.call({"EVAL", reset_usage_script, "1", keys.abi_usage, to_string(account)});
}

}  // namespace windlass::redis
