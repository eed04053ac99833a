#include "runtime/client/dead_letters.hpp"

#include "runtime/base/text.hpp"
#include "runtime/client/entry_reader.hpp"

namespace windlass::client {
namespace {

constexpr std::string_view failures_ttl_seconds = "86400";

// These are scripts because a transaction would still acknowledge or delete the event after a failed XADD.
constexpr std::string_view store_script = R"(
local lock_key, dead_letters_key, failures_key, stream_key, bookmark_key = unpack(KEYS)
local token, subscription_id, event_id, data, failure_count, last_error, ack_mode, ack_value, partial_field,
      valid_at_field, valid_at = unpack(ARGV)
if redis.call('GET', lock_key) ~= token then return 0 end
redis.call('XADD', dead_letters_key, '*', 'data', data, 'failureCount', failure_count, 'lastError', last_error,
           'subId', subscription_id, unpack(valid_at ~= '' and {valid_at_field, valid_at} or {}))
if ack_mode == 'partial' then redis.call('HSET', bookmark_key, partial_field, ack_value)
elseif ack_mode == 'replay' then redis.call('XDEL', stream_key, ack_value)
else redis.call('XACK', stream_key, subscription_id, ack_value) end
redis.call('HDEL', failures_key, event_id)
return 1)";

constexpr std::string_view replay_script = R"(
local dead_letters_key, failures_key, stream_key, forks_key = unpack(KEYS)
local entry_id, event_id, data, replay_field, subscription_id, valid_at_field, valid_at, block_num = unpack(ARGV)
local valid_ms, valid_sequence = valid_at:match('(%d+)-(%d+)')
for _, fork in ipairs(redis.call('ZRANGEBYSCORE', forks_key, '-inf', '(' .. block_num)) do
  local ms, sequence = fork:match('(%d+)-(%d+)')
  if ms - valid_ms > 0 or (ms == valid_ms and sequence - valid_sequence > 0) then return false end
end
if #redis.call('XRANGE', dead_letters_key, entry_id, entry_id) == 0 then return false end
local new_entry_id = redis.call('XADD', stream_key, '*', 'data', data, replay_field, subscription_id,
                                valid_at_field, valid_at)
redis.call('XDEL', dead_letters_key, entry_id)
redis.call('HDEL', failures_key, event_id)
return new_entry_id)";

}  // namespace

dead_letter make_unreadable_dead_letter(const redis::reply& entry, std::string cause) {
  const auto event_id = "entry:" + entry[0].text;
  std::string fields;
  for (const auto& [field_name, value] : entry[1].to_field_map())
    fields += fmt::format(R"({}{}:"{}")", fields.empty() ? "" : ",", to_json_string(field_name), to_hex(value));
  return {
      .event_id = event_id,
      .json = fmt::format(R"({{"kind":"{}","fields_hex":{{{}}},"event_id":"{}"}})", unreadable_kind, fields, event_id),
      .failure_count = 1,
      .last_error = std::move(cause)};
}

std::int64_t increment_failure_count(redis::connection& redis, const subscription& subscription,
                                     std::string_view event_id) {
  redis.send({"HINCRBY", subscription.failures_key, event_id, "1"});
  redis.send({"EXPIRE", subscription.failures_key, failures_ttl_seconds});
  const auto count = redis.receive().number;
  redis.receive();
  return count;
}

bool store_dead_letter(redis::connection& redis, const subscription& subscription, std::string_view lock_token,
                       const dead_letter& letter, const dead_letter_source& source) {
  const bool is_replay = source.origin == entry_page::entry_origin::replay;
  const bool is_partial = source.partial_event_count != 0;
  std::string_view ack_mode = is_replay ? "replay" : "entry";
  if (is_partial) ack_mode = "partial";
  return redis
             .call({"EVAL", store_script, "5", subscription.lock_key, subscription.dead_letters_key,
                    subscription.failures_key, is_replay ? subscription.replays_key : subscription.index_keys.stream,
                    subscription.bookmark_key, lock_token, subscription.id, letter.event_id, letter.json,
                    std::to_string(letter.failure_count), repair_utf8(letter.last_error), ack_mode,
                    is_partial ? format_partial_progress(source.entry_id, source.partial_event_count) : source.entry_id,
                    partial_field, valid_at_field, letter.valid_at})
             .number == 1;
}

std::vector<std::string> list_subscriptions_with_dead_letters(redis::connection& redis, const redis::key_set& keys) {
  const auto prefix = keys.get_dead_letters_key("");
  auto ids = redis::scan_keys(redis, prefix);
  for (auto& id : ids) id.erase(0, prefix.size());
  return ids;
}

std::int64_t count_dead_letters(redis::connection& redis, const subscription& subscription) {
  return redis.call({"XLEN", subscription.dead_letters_key}).number;
}

std::int64_t count_replays(redis::connection& redis, const subscription& subscription) {
  return redis.call({"XLEN", subscription.replays_key}).number;
}

void delete_dead_letter(redis::connection& redis, const subscription& subscription, const dead_letter& letter) {
  redis.call({"XDEL", subscription.dead_letters_key, letter.entry_id});
}

void for_each_dead_letter(redis::connection& redis, const subscription& subscription, const std::string& start_id,
                          const std::function<bool(const dead_letter&)>& visit) {
  event_scanner scanner;
  const auto last_id = read_stream_state(redis, subscription.dead_letters_key).last_id;
  for_each_entry(redis, subscription.dead_letters_key, start_id, last_id, [&](const redis::reply& entry) {
    const auto& fields = entry[1];
    dead_letter letter{.entry_id = entry[0].text,
                       .kind = std::string{unreadable_kind},
                       .json = fields.get_field(redis::json_field).text,
                       .failure_count = parse_number<std::int64_t>(fields.get_field("failureCount").text).value_or(0),
                       .last_error = fields.get_field("lastError").text,
                       .valid_at = fields.get_field(valid_at_field).text};
    ignore_errors([&] {
      const auto header = scanner.scan_header(letter.json);
      letter.event_id = header.id;
      letter.kind = header.kind_text;
      letter.block_num = header.block_num.value_or(0);
    });
    return visit(letter);
  });
}

std::vector<std::string> replay_dead_letters(redis::connection& redis, const subscription& subscription,
                                             const std::vector<dead_letter>& letters, replay_route route) {
  const auto& stream = route == replay_route::main_stream ? subscription.index_keys.stream : subscription.replays_key;
  for (const auto& letter : letters)
    redis.send({"EVAL", replay_script, "4", subscription.dead_letters_key, subscription.failures_key, stream,
                subscription.index_keys.forks, letter.entry_id, letter.event_id, letter.json, replay_field,
                subscription.id, valid_at_field, letter.valid_at, std::to_string(letter.block_num)});
  std::vector<std::string> new_entry_ids;
  for (std::size_t i = 0; i < letters.size(); ++i)
    if (auto reply = redis.receive(); !reply.is_nil()) new_entry_ids.push_back(std::move(reply.text));
  return new_entry_ids;
}

}  // namespace windlass::client
