#include "runtime/redis/commit_writer.hpp"

#include "runtime/abi/value_format.hpp"
#include "runtime/redis/abi_store.hpp"
#include "runtime/redis/checkpoint.hpp"
#include "runtime/redis/lua_functions.hpp"
#include "runtime/redis/stream_info.hpp"

namespace windlass::redis {
namespace {

// Small enough to stay in the processor's cache until the kernel has copied it.
constexpr std::size_t flush_bytes = 128 * limits::kib;
constexpr std::size_t queued_reply_bytes = std::string_view{"+QUEUED\r\n"}.size();

// KEYS: stream, forks. ARGV: the last block that the fork keeps, the number of forks to keep.
// A fork stays listed while its entry can be in the stream, because finality depends on it. Only the lowest member is
// evicted, and never the new one, so each addition changes either ZCARD or the lowest member. Readers rely on that.
constexpr std::string_view record_fork_body = R"(
redis.call('ZADD', KEYS[2], ARGV[1], find_last_entry('+')[1])
local excess_count = redis.call('ZCARD', KEYS[2]) - ARGV[2]
local first_id = excess_count > 0 and find_entry('-')[1]
for _ = 1, excess_count do
  local id = redis.call('ZRANGE', KEYS[2], 0, 0)[1]
  if not is_below(id, first_id) then break end
  redis.call('ZREM', KEYS[2], id)
end)";

const std::string& get_record_fork_script() {
  static const auto script = std::string{lua::stream_functions}.append(record_fork_body);
  return script;
}

inline char* write_bulk_string(char* output, std::string_view value) {
  return put_text(put_text(put_text(abi::put_decimal(put_text(output, "$"), value.size()), "\r\n"), value), "\r\n");
}

/// The encoded XADD command up to its payload. Entries bypass hiredis's formatter, which would allocate for each entry.
std::string format_entry_prefix(const std::string& stream, bool is_json) {
  return fmt::format("*{}\r\n$4\r\nXADD\r\n${}\r\n{}\r\n$1\r\n*\r\n${}\r\n{}\r\n", is_json ? 5 : 7, stream.size(),
                     stream, (is_json ? json_field : msgpack_field).size(), is_json ? json_field : msgpack_field);
}

/// Returns a value that changes with each write to the sync hash. It includes the timestamp, because a parser2 that
/// runs just behind this indexer writes the same block id.
std::string make_sync_fingerprint(const reply& id_and_time) {
  return id_and_time[0].text + id_and_time[1].text;
}

}  // namespace

operation_error make_rival_writer_error(const key_set& keys) {
  return {error_kind::rival_writer, "another program is writing {}. Stop parser2, then start windlass again",
          keys.sync};
}

commit_writer::commit_writer(connection& redis, const lease& acquired_lease)
    : redis_{redis},
      keys_{acquired_lease.keys},
      fence_{acquired_lease.fence},
      next_sync_fingerprint_{make_sync_fingerprint(redis.call({"HMGET", keys_.sync, "block_id", "last_updated"}))} {
  // Commands are pipelined behind MULTI, so if an ACL denied it they would run one by one, without the guard.
  redis.call({"MULTI"});
  redis.call({"DISCARD"});
}

void commit_writer::queue_commit(const model::commit& commit) {
  expected_commit_count_ = commit.checkpoint.commit_count - 1;
  expected_sync_fingerprint_ = std::move(next_sync_fingerprint_);
  next_sync_fingerprint_ = commit.checkpoint.block ? to_hex(commit.checkpoint.block->id) +
                                                         format_utc_timestamp(commit.checkpoint.committed_unix_ms)
                                                   : "";

  // EXEC does not roll back a command that fails inside it, so the guard also checks what could fail.
  redis_.send({"WATCH", keys_.fence, keys_.checkpoint, keys_.sync});
  for (const auto& [key, type] : get_typed_keys(keys_)) redis_.send({"TYPE", key});
  redis_.send({"GET", keys_.fence});
  redis_.send({"HGET", keys_.checkpoint, "commits"});
  redis_.send({"HMGET", keys_.sync, "block_id", "last_updated", get_query_buffer_padding(commit)});

  request_stream_info(commit);
  queue_command({"MULTI"});
  queue_entries(commit);
  for (const auto& command : make_abi_commands(keys_, commit)) queue_command(command);
  queue_checkpoint(commit);
  redis_.flush();
}

void commit_writer::check_guard() {
  redis_.receive();
  for (const auto& [key, type] : get_typed_keys(keys_)) check_key_type(key, type, redis_.receive());
  if (redis_.receive().text != fence_)
    throw operation_error{
        error_kind::lease_lost,
        "this process's fence token is no longer stored: another process is the leader, or Redis has lost the key"};
  if (const auto commit_count = redis_.receive();
      (commit_count.is_nil() ? "0" : commit_count.text) != std::to_string(expected_commit_count_))
    throw operation_error{error_kind::redis_unavailable, "the checkpoint is not the one that this process wrote last"};
  if (const auto sync_fingerprint = make_sync_fingerprint(redis_.receive());
      !sync_fingerprint.empty() && sync_fingerprint != expected_sync_fingerprint_)
    throw make_rival_writer_error(keys_);
  if (expected_entry_count_ && receive_entries_added(redis_) < *expected_entry_count_)
    throw operation_error{error_kind::redis_unavailable, "the stream {} has been deleted", keys_.stream};
}

void commit_writer::execute_commit() {
  redis_.send({"EXEC"});
  redis_.flush();
  running_command_count_ = std::exchange(queued_command_count_, 0);
}

void commit_writer::wait_for_result() {
  if (running_command_count_ == 0) return;
  // If Redis rejects a command while queuing it, EXEC discards the entire transaction.
  const auto command_count = std::exchange(running_command_count_, 0);
  if (const auto queue_result = redis_.discard_replies(command_count, queued_reply_bytes); queue_result.is_error())
    throw parse_error_reply(queue_result.text);
  const auto result = redis_.discard_replies(1, 0);
  if (result.is_error()) throw parse_error_reply(result.text);
  if (result.is_nil())
    throw operation_error{error_kind::lease_lost, "the fence or the checkpoint changed during the commit"};
}

/// A consumer recreates a deleted stream immediately, so only `entries-added` reveals the deletion. The XINFO reply
/// contains two complete entries, which is too expensive for every commit while catching up. A later check still
/// detects that the count is too low.
void commit_writer::request_stream_info(const model::commit& commit) {
  constexpr milliseconds check_interval{100};
  expected_entry_count_.reset();
  const auto now = steady::now();
  if (now < last_stream_check_time_ + check_interval) return;
  last_stream_check_time_ = now;
  expected_entry_count_ = commit.checkpoint.stream_entry_count;
  for (const auto& run : commit.runs) *expected_entry_count_ -= run.entries.size();
  send_xinfo_stream(redis_, keys_.stream);
}

/// Redis reads about 20 KB from a client at a time, and spends a tenth of its time on the overhead of those reads.
/// After a long argument it keeps a query buffer of that length for as long as the buffer is filled, so the guard
/// periodically requests a nonexistent field with a long name. A commit must still take several reads, or the reply to
/// its guard arrives too late to keep Redis busy.
std::string_view commit_writer::get_query_buffer_padding(const model::commit& commit) {
  static const std::string field(limits::low_latency_commit_bytes / 4, '-');
  constexpr milliseconds padding_interval{250};
  const auto now = steady::now();
  if (commit.bytes < limits::low_latency_commit_bytes || now < last_padding_time_ + padding_interval) return {};
  last_padding_time_ = now;
  return field;
}

void commit_writer::queue_entries(const model::commit& commit) {
  const bool is_json = commit.checkpoint.format == model::stream_format::json;
  const auto prefix = format_entry_prefix(keys_.stream, is_json);
  auto ordinal = commit.checkpoint.event_count - commit.event_count;
  auto& output = redis_.get_output_buffer();
  for (const auto& run : commit.runs) {
    const char* payload = run.payloads.data();
    for (const auto& entry : run.entries) {
      constexpr std::size_t framing_bytes = 128;
      char* position = write_bulk_string(put_text(output.reserve(prefix.size() + entry.bytes + framing_bytes), prefix),
                                         {payload, entry.bytes});
      if (!is_json) position = write_bulk_string(write_bulk_string(position, ordinal_field), std::to_string(ordinal));
      output.commit(position);
      if (run.forked_from && payload == run.payloads.data())
        queue_command({"EVAL", get_record_fork_script(), "2", keys_.stream, keys_.forks,
                       std::to_string(*run.forked_from), std::to_string(limits::reversible_blocks)});
      payload += entry.bytes;
      ordinal += entry.event_count;
      if (output.size() >= flush_bytes) redis_.flush();
    }
    queued_command_count_ += run.entries.size();
  }
}

void commit_writer::queue_checkpoint(const model::commit& commit) {
  const auto& checkpoint = commit.checkpoint;
  if (commit.roll_back_from)
    queue_command({"ZREMRANGEBYSCORE", keys_.blocks, std::to_string(*commit.roll_back_from), "+inf"});
  if (!commit.reversible_blocks.empty()) {
    std::vector<std::string> add_command{"ZADD", keys_.blocks};
    for (const auto& block : commit.reversible_blocks)
      add_command.insert(add_command.end(), {std::to_string(block.num), format_position(block)});
    queue_command(add_command);
    const auto oldest_block = std::max<std::int64_t>(
        checkpoint.irreversible, checkpoint.get_block_num() + 1 - static_cast<std::int64_t>(limits::reversible_blocks));
    queue_command({"ZREMRANGEBYSCORE", keys_.blocks, "-inf", fmt::format("({}", oldest_block)});
  }
  queue_command(make_checkpoint_command(keys_.checkpoint, checkpoint));
  if (checkpoint.block)
    queue_command({"HSET", keys_.sync, "block_num", std::to_string(checkpoint.block->num), "block_id",
                   to_hex(checkpoint.block->id), "last_updated", format_utc_timestamp(checkpoint.committed_unix_ms)});
  else
    queue_command({"DEL", keys_.sync});
}

void commit_writer::queue_command(arguments command) {
  redis_.send(command);
  ++queued_command_count_;
}

void commit_writer::queue_command(const std::vector<std::string>& command) {
  redis_.send(command);
  ++queued_command_count_;
}

}  // namespace windlass::redis
