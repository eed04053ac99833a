#include "runtime/redis/checkpoint.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"
#include "runtime/redis/stream_info.hpp"

namespace windlass::redis {
namespace {

constexpr std::string_view read_index_script = R"(
return {redis.call('HGETALL', KEYS[1]), redis.call('HMGET', KEYS[2], 'block_num', 'block_id', 'last_updated'),
        redis.call('ZRANGE', KEYS[3], 0, -1)})";

/// Lists the fields once, for both reading and writing.
template <class Checkpoint, class Visit>
void for_each_field(Checkpoint& checkpoint, Visit visit) {
  visit("chain_id", checkpoint.chain_id);
  visit("environment", checkpoint.environment);
  visit("generation", checkpoint.generation);
  visit("policy", checkpoint.policy);
  visit("stream_format", checkpoint.format);
  visit("number_format", checkpoint.number_format);
  visit("redis_run_id", checkpoint.redis_history_id);
  visit("index_id", checkpoint.index_id);
  visit("rebuilds", checkpoint.rebuild_count);
  visit("rollback_ms", checkpoint.rollback_unix_ms);
  visit("rollback_block", checkpoint.rollback_block);
  visit("first_block", checkpoint.first_block);
  visit("from_whole_state", checkpoint.starts_with_snapshot);
  visit("adopted", checkpoint.is_adopted);
  visit("abandoned_block", checkpoint.abandoned_block);
  visit("block", checkpoint.block);
  visit("begun", checkpoint.partial_block);
  visit("begun_deltas_bytes", checkpoint.snapshot_progress.deltas_bytes);
  visit("begun_progress", checkpoint.snapshot_progress.progress);
  visit("irreversible", checkpoint.irreversible);
  visit("commits", checkpoint.commit_count);
  visit("events", checkpoint.event_count);
  visit("final_events", checkpoint.final_event_count);
  visit("stop_block", checkpoint.stop_block);
  visit("events_before_generation", checkpoint.event_count_before_generation);
  visit("stream_entries", checkpoint.stream_entry_count);
  visit("range_first", checkpoint.range_first_block);
  visit("node_head", checkpoint.node_head);
  visit("block_slot", checkpoint.block_slot);
  visit("committed_ms", checkpoint.committed_unix_ms);
}

std::string format_field(const std::string& value) {
  return value;
}
std::string format_field(const digest& value) {
  return to_hex(value);
}
std::string format_field(model::stream_format value) {
  return std::string{model::get_format_name(value)};
}
std::string format_field(model::number_format value) {
  return std::string{model::get_format_name(value)};
}
std::string format_field(const model::block_position& value) {
  return format_position(value);
}
template <std::integral T>
std::string format_field(T value) {
  return std::to_string(value);
}
template <class T>
std::string format_field(const std::optional<T>& value) {
  return value ? format_field(*value) : "";
}

/// Sets `value` on a best-effort basis. The caller validates `text` by formatting `value` again and comparing the
/// result.
void parse_field(std::string_view text, std::string& value) {
  value = text;
}
void parse_field(std::string_view text, digest& value) {
  value = parse_digest(text).value_or(digest{});
}
void parse_field(std::string_view text, bool& value) {
  value = text == "1";
}
void parse_field(std::string_view text, model::stream_format& value) {
  value = text == "json" ? model::stream_format::json : model::stream_format::msgpack;
}
void parse_field(std::string_view text, model::number_format& value) {
  value = text == "typed" ? model::number_format::typed : model::number_format::wharfkit;
}
template <std::integral T>
void parse_field(std::string_view text, T& value) {
  value = parse_number<T>(text).value_or(0);
}
void parse_field(std::string_view text, model::block_position& value) {
  parse_field(split_text(text, ':').front(), value.num);
  parse_field(split_text(text, ':').back(), value.id);
}
template <class T>
void parse_field(std::string_view text, std::optional<T>& value) {
  if (!text.empty()) parse_field(text, value.emplace());
}

template <class T>
void parse_field_or_throw(const std::string& key, std::string_view description, std::string_view text, T& value) {
  parse_field(text, value);
  if (format_field(value) != text)
    throw operation_error{
        error_kind::storage_format,
        "{} is corrupt: its {} cannot be parsed. Restore Redis from a backup, or run 'windlass reset'", key,
        description};
}

std::optional<model::block_position> parse_sync_block(const reply& fields, const key_set& keys) {
  if (fields[0].is_nil() || fields[1].is_nil()) return std::nullopt;
  model::block_position block;
  parse_field_or_throw(keys.sync, "block", fields[0].text + ':' + to_lowercase(fields[1].text), block);
  return block;
}

/// Adds the fields that an older checkpoint does not have. The next commit stores them.
void migrate_checkpoint(field_map& fields) {
  for (const auto* const field : {"final_events", "stop_block"}) fields.try_emplace(field, "0");
  if (fields["format"] != "1") return;
  const bool has_entries = fields["first_block"] != "0" && fields["events"] != "0";
  fields["number_format"] = "wharfkit";
  for (const auto* const field : {"rebuilds", "rollback_ms", "rollback_block"}) fields[field] = "0";
  fields["events_before_generation"] = fields["first_block"] == "0" ? fields["events"] : "0";
  fields["stream_entries"] = has_entries ? "1" : "0";
}

/// `run_id` changes with each Redis process. A process that has ever been a replica may have been resynchronized, which
/// only `master_replid` reveals. For other processes `master_replid` is omitted, because it also changes when the first
/// replica connects.
std::string read_server_id(connection& redis) {
  const auto normalize_id = [](const std::string& text) {
    return text.find_first_not_of('0') == std::string::npos ? "" : text;
  };
  auto run_id = normalize_id(redis.read_info("server")["run_id"]);
  auto replication = redis.read_info("replication");
  const bool was_always_primary =
      replication["second_repl_offset"] == "-1" && redis.read_info("stats")["total_net_repl_input_bytes"] == "0";
  if (was_always_primary && !run_id.empty()) return run_id;
  const auto replication_id = normalize_id(replication["master_replid"]);
  return replication_id.empty() ? "" : run_id + ':' + replication_id;
}

/// If keys are replaced within one Redis process, only the call counts of RESTORE and SWAPDB reveal it.
std::string read_history_id(connection& redis) {
  auto history_id = read_server_id(redis);
  if (history_id.empty()) return history_id;
  const auto statistics = redis.read_info("commandstats");
  for (const std::string_view command : {"restore", "swapdb"})
    if (const auto iterator = statistics.find(fmt::format("cmdstat_{}", command)); iterator != statistics.end())
      history_id += fmt::format(":{}_{}", command, split_text(iterator->second, ',').front());
  return history_id;
}

}  // namespace

std::optional<model::checkpoint_record> parse_checkpoint(field_map fields, const key_set& keys) {
  if (fields.empty()) return std::nullopt;
  check_storage_format(keys.checkpoint, fields["format"]);
  migrate_checkpoint(fields);
  model::checkpoint_record checkpoint;
  for_each_field(checkpoint, [&](const char* field_name, auto& value) {
    parse_field_or_throw(keys.checkpoint, field_name, fields[field_name], value);
  });
  return checkpoint;
}

std::string format_position(const model::block_position& block) {
  return fmt::format("{}:{}", block.num, to_hex(block.id));
}

void check_storage_format(const std::string& key, std::string_view actual_format) {
  if (actual_format != storage_format && actual_format != "1")
    throw operation_error{
        error_kind::storage_format,
        "{} has storage format '{:.20}', and this windlass reads formats 1 to {}. Use the release that wrote it, or "
        "a later one",
        key, actual_format, storage_format};
}

std::vector<std::string> make_checkpoint_command(const std::string& key, const model::checkpoint_record& checkpoint) {
  std::vector<std::string> command{"HSET", key, "format", std::string{storage_format}};
  for_each_field(checkpoint, [&](const char* field_name, const auto& value) {
    command.insert(command.end(), {field_name, format_field(value)});
  });
  return command;
}

std::optional<model::checkpoint_record> read_checkpoint(connection& redis, const key_set& keys) {
  return parse_checkpoint(redis.call({"HGETALL", keys.checkpoint}).to_field_map(), keys);
}

std::vector<std::pair<std::string_view, std::string_view>> get_typed_keys(const key_set& keys) {
  return {{keys.stream, "stream"},       {keys.sync, "hash"},        {keys.checkpoint, "hash"},
          {keys.blocks, "zset"},         {keys.forks, "zset"},       {keys.abi_versions, "zset"},
          {keys.abi_fetched, "zset"},    {keys.abi_bytes, "hash"},   {keys.abi_references, "hash"},
          {keys.abi_reversible, "zset"}, {keys.abi_current, "hash"}, {keys.abi_usage, "hash"}};
}

void check_key_type(std::string_view key, std::string_view expected_type, const reply& type_reply) {
  if (type_reply.text != "none" && type_reply.text != expected_type)
    throw operation_error{
        error_kind::redis_misconfigured,
        "the key {} is of the wrong type: a {}, not a {}. Rename or delete it, or set redis.keyPrefix", key,
        type_reply.text, expected_type};
}

void check_eviction_policy(std::string_view policy) {
  if (policy.starts_with("allkeys"))
    throw operation_error{
        error_kind::redis_misconfigured,
        "Redis's maxmemory-policy is {}, whose eviction could delete the stream or the checkpoint. Set it to "
        "noeviction",
        policy};
}

model::stored_index read_index(connection& redis, const key_set& keys) {
  check_eviction_policy(redis.read_info("memory")["maxmemory_policy"]);
  for (const auto& [key, type] : get_typed_keys(keys)) check_key_type(key, type, redis.call({"TYPE", key}));

  // One script reads these keys atomically, because a leader may be committing.
  const auto replies = redis.call({"EVAL", read_index_script, "3", keys.checkpoint, keys.sync, keys.blocks});
  model::stored_index stored{read_history_id(redis), parse_checkpoint(replies[0].to_field_map(), keys)};
  send_xinfo_stream(redis, keys.stream);  // After the checkpoint, so that the count includes its entries.
  stored.stream_entry_count = receive_entries_added(redis);
  if (const key_set live_keys{keys.prefix, keys.chain_id};
      !stored.checkpoint && live_keys.checkpoint != keys.checkpoint)
    if (const auto live_checkpoint = read_checkpoint(redis, live_keys))
      stored.live_number_format = live_checkpoint->number_format;
  const auto sync_block = parse_sync_block(replies[1], keys);
  // parser2 first rewrites the checkpoint's block, so the timestamp can be the only evidence that it has run.
  if (sync_block && (!stored.checkpoint || stored.checkpoint->block != sync_block ||
                     format_utc_timestamp(stored.checkpoint->committed_unix_ms) != replies[1][2].text)) {
    stored.foreign_sync_block = sync_block;
  } else if (stored.checkpoint && stored.checkpoint->block) {
    for (const auto& id : replies[2].items)
      parse_field_or_throw(keys.blocks, "member", id.text, stored.blocks.emplace_back());
    if (stored.blocks.empty() || stored.blocks.back() != stored.checkpoint->block)
      stored.blocks = {*stored.checkpoint->block};
  } else if (!stored.checkpoint) {
    const auto prefix = keys.prefix + "parser2:sync:";
    for (const auto& key : scan_keys(redis, prefix))
      if (const auto id = parse_digest(key.substr(prefix.size()))) stored.other_chains.push_back(*id);
    if (std::ranges::contains(stored.other_chains, keys.chain_id)) stored.other_chains.clear();
  }
  return stored;
}

bool has_index(connection& redis, const key_set& keys) {
  return redis.call({"EXISTS", keys.checkpoint, keys.sync}).number != 0;
}

std::optional<std::string> read_sync_block_text(connection& redis, const key_set& keys) {
  const auto block_num = redis.call({"HGET", keys.sync, "block_num"});
  return block_num.is_nil() ? std::nullopt : std::optional{block_num.text};
}

std::string read_irreversible_block_text(connection& redis, const key_set& keys) {
  return redis.call({"HGET", keys.checkpoint, "irreversible"}).text;
}

std::uint32_t reset_index(connection& redis, const key_set& keys) {
  // The fields are parsed individually, so that a corrupt checkpoint can also be reset.
  auto old_fields = redis.call({"HGETALL", keys.checkpoint}).to_field_map();
  if (!old_fields.empty()) check_storage_format(keys.checkpoint, old_fields["format"]);
  migrate_checkpoint(old_fields);
  const auto parse_leading_number = [](const std::string& text) {
    return parse_number<std::uint64_t>(split_text(text, ':').front()).value_or(0);
  };
  const auto sync_block_text = read_sync_block_text(redis, keys).value_or("");
  const auto highest_block =
      std::max({parse_leading_number(old_fields["block"]), parse_leading_number(old_fields["begun"]),
                parse_leading_number(old_fields["abandoned_block"]), parse_leading_number(sync_block_text)});
  const model::checkpoint_record next_checkpoint{
      .chain_id = keys.chain_id,
      .generation =
          static_cast<std::uint32_t>(std::max<std::uint64_t>(parse_leading_number(old_fields["generation"]), 1) + 1),
      .number_format =
          old_fields["number_format"] == "wharfkit" ? model::number_format::wharfkit : model::number_format::typed,
      .abandoned_block = static_cast<std::uint32_t>(highest_block),
      .commit_count = parse_leading_number(old_fields["commits"]) + 1,
      .event_count = parse_leading_number(old_fields["events"]),
      .event_count_before_generation = parse_leading_number(old_fields["events"])};
  redis.send({"MULTI"});
  redis.send({"DEL", keys.sync, keys.checkpoint, keys.blocks, keys.abi_versions, keys.abi_fetched, keys.status});
  redis.send(make_checkpoint_command(keys.checkpoint, next_checkpoint));
  redis.send({"EXEC"});
  if (const auto result = redis.discard_replies(4, 0); result.is_error()) throw parse_error_reply(result.text);
  return next_checkpoint.generation;
}

}  // namespace windlass::redis
