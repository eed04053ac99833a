#include "runtime/client/index_reader.hpp"

#include "runtime/base/text.hpp"
#include "runtime/client/fork_list.hpp"
#include "runtime/client/seek.hpp"
#include "runtime/redis/checkpoint.hpp"

namespace windlass::client {
namespace {

/// A new block begins with a small page, so that its first events need not wait for a full one.
constexpr std::size_t first_page_entry_count = 8;

// A script, because finality is a property of the checkpoint and the fork list at one instant. ARGV: the version of the
// fork list that the caller has. Each addition to the list changes its size or its lowest member.
constexpr std::string_view snapshot_script = R"(
local stream_key, checkpoint_key, forks_key, boundary_key, last_trimmed_key, sync_key = unpack(KEYS)
local stream = {}
if redis.call('EXISTS', stream_key) == 1 then
  stream = redis.call('XINFO', 'STREAM', stream_key)
  for i = 2, #stream, 2 do
    if type(stream[i]) == 'table' then stream[i] = {stream[i][1]} end -- Only the ids of the entries are needed.
  end
end
local version = redis.call('ZCARD', forks_key) .. ' ' .. (redis.call('ZRANGE', forks_key, 0, 0)[1] or '')
for _, value in ipairs(redis.call('HMGET', checkpoint_key, 'index_id', 'first_block', 'redis_run_id', 'rollback_ms')) do
  version = version .. ' ' .. (value or '')
end
return {redis.call('HGETALL', checkpoint_key), stream, redis.call('GET', boundary_key),
        redis.call('GET', last_trimmed_key), redis.call('EXISTS', sync_key), version,
        version ~= ARGV[1] and redis.call('ZRANGE', forks_key, 0, -1, 'WITHSCORES')})";

std::optional<index_snapshot::trimmed_entry> parse_trimmed_entry(std::string_view record) {
  const auto parts = split_text(record, ' ');
  const auto removed_count = parts.size() == 3 ? parse_number<std::int64_t>(parts[2]) : std::nullopt;
  if (!removed_count) return std::nullopt;
  return {{.id = parse_entry_id(parts[0]), .block_id = parse_digest(parts[1]), .removed_count = *removed_count}};
}

}  // namespace

index_reader::index_reader(const model::redis_options& redis_options, redis::key_set keys,
                           cancellation_ptr cancellation)
    : keys_{std::move(keys)},
      redis_{redis_options, std::move(cancellation)},
      block_timeout_{std::clamp(redis_options.timeout / 2, milliseconds{1}, poll_interval)} {}

snapshot_ptr index_reader::read_snapshot() {
  get_idle_connection();
  request_snapshot();
  return receive_snapshot();
}

page_ptr index_reader::find_entry(entry_number first_id) {
  for (;;) {
    const auto entries =
        get_idle_connection().call({"XRANGE", keys_.stream, format_entry_id(first_id), "+", "COUNT", "1"});
    if (entries.items.empty()) return nullptr;
    auto page = std::make_shared<const event_page>(0, entry_list{entries.items}, keys_.chain_id);
    if (!page->get_positions().empty() && !page->get_positions().front().is_unreadable) return page;
    first_id = page->get_last_id() + 1;
  }
}

entry_number index_reader::find_entry_before_block(std::uint32_t block_num) {
  return find_last_entry_before_block(get_idle_connection(), keys_, block_num);
}

std::optional<digest> index_reader::find_recent_block_id(std::uint32_t block_num) {
  const auto score = std::to_string(block_num);
  const auto members = get_idle_connection().call({"ZRANGEBYSCORE", keys_.blocks, score, score}).items;
  return members.empty() ? std::nullopt : parse_digest(split_text(members[0].text, ':').back());
}

auto index_reader::read_page(entry_number after_id, bool should_block, std::size_t target_bytes) -> page_result {
  if (prefetched_after_id_ != after_id) {
    get_idle_connection();
    request_page(after_id, should_block);
  }
  prefetched_after_id_.reset();
  entry_list list;
  list.events.payloads.reserve(previous_page_bytes_ + previous_page_bytes_ / 8);
  redis_.receive_strings([&list](std::size_t depth, std::string_view text) {
    constexpr std::size_t entry_id_depth = 4;  // In XREAD's reply: the streams, one stream, its entries, one entry.
    if (depth == entry_id_depth) list.add_entry(text);
    if (depth > entry_id_depth) list.add_field_part(text);
  });
  auto snapshot = receive_snapshot();
  previous_page_bytes_ = list.events.payloads.size();
  if (list.entries.empty()) return {.snapshot = std::move(snapshot)};

  // A msgpack entry takes about four times its size as JSON, which is the form that uses memory.
  page_size_.adapt_to_page(list.entries.size(), list.input_bytes,
                           target_bytes * list.input_bytes / std::max({list.input_bytes, previous_page_bytes_, 1UZ}));
  if (const auto last_id = list.entries.back().id; last_id < snapshot->last_id) {
    request_page(last_id, false);
    prefetched_after_id_ = last_id;
  }
  return {.page = std::make_shared<const event_page>(after_id, std::move(list), keys_.chain_id),
          .snapshot = std::move(snapshot)};
}

void index_reader::wait_for_entry(entry_number after_id) {
  get_idle_connection().call({"XREAD", "COUNT", "1", "BLOCK", std::to_string(block_timeout_.count()), "STREAMS",
                              keys_.stream, format_entry_id(after_id)});
}

void index_reader::request_page(entry_number after_id, bool should_block) {
  std::vector<std::string> command{"XREAD", "COUNT",
                                   should_block ? page_size_.str(first_page_entry_count) : page_size_.str()};
  if (should_block) command.insert(command.end(), {"BLOCK", std::to_string(block_timeout_.count())});
  command.insert(command.end(), {"STREAMS", keys_.stream, format_entry_id(after_id)});
  redis_.send(command);
  request_snapshot();
  redis_.flush();
}

void index_reader::request_snapshot() {
  redis_.send({"EVAL", snapshot_script, "6", keys_.stream, keys_.checkpoint, keys_.forks, keys_.trimmed,
               keys_.last_trimmed, keys_.sync, forks_version_});
}

snapshot_ptr index_reader::receive_snapshot() {
  const auto fields = redis_.receive();
  const auto checkpoint = redis::parse_checkpoint(fields[0].to_field_map(), keys_);
  if (!checkpoint && fields[4].number == 1)
    throw operation_error{error_kind::refused,
                          "parser2 is indexing this stream, and records no finality. Cursors and irreversible finality "
                          "require 'windlass start'"};
  if (!fields[6].is_nil()) read_forks(fields[6], checkpoint);
  forks_version_ = fields[5].text;
  return std::make_shared<const index_snapshot>(
      index_snapshot::inputs{.chain_id = keys_.chain_id,
                             .is_job = keys_.is_job,
                             .checkpoint = checkpoint,
                             .stream = make_stream_state(redis::parse_stream_info(fields[1])),
                             .trim_boundary = parse_entry_id(fields[2].text),
                             .last_trimmed = parse_trimmed_entry(fields[3].text),
                             .forks = forks_});
}

void index_reader::read_forks(const redis::reply& listed_forks,
                              const std::optional<model::checkpoint_record>& checkpoint) {
  auto entries = parse_listed_forks(listed_forks);
  if (checkpoint && checkpoint->is_adopted)
    entries.append_range(scan_parser2_forks(redis_, keys_, "-", "+", checkpoint->first_block));
  std::vector<fork_table::fork> forks;
  forks.reserve(entries.size());
  for (const auto& entry : entries)
    forks.push_back({.id = parse_entry_id(entry.entry_id), .block_num = entry.block_num});
  forks_ = std::make_shared<const fork_table>(std::move(forks));
}

redis::connection& index_reader::get_idle_connection() {
  if (std::exchange(prefetched_after_id_, std::nullopt)) redis_.discard_replies(2, 0);
  return redis_;
}

}  // namespace windlass::client
