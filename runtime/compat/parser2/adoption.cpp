#include "runtime/compat/parser2/adoption.hpp"

#include "runtime/base/text.hpp"
#include "runtime/compat/parser2/event_header.hpp"
#include "runtime/redis/checkpoint.hpp"

namespace windlass::parser2 {
namespace {

// Far more blocks than a fork can roll back.
constexpr std::uint32_t max_block_count = 1000;
// Twice the backlog that parser2 allows by default.
constexpr std::size_t max_entry_count = 200'000;
// parser2 replays dead letters without marking them, 100 per run. Up to this many old events therefore do not prove
// that the earlier entries are also old.
constexpr std::size_t max_replayed_event_count = 1000;
// parser2 writes its checkpoint after every block, and a chain produces two blocks per second.
constexpr milliseconds idle_threshold{2000};

/// Reconstructs parser2's published branch from the stream's events, which must be added newest first.
class stream_tail_analyzer {
 public:
  explicit stream_tail_analyzer(const model::block_position& checkpoint) : checkpoint_{checkpoint} {}

  bool is_finished() const { return old_event_count_ > max_replayed_event_count; }

  void add_event(const event_header& event) {
    if (event.first_replaced_block) {
      block_ids_.erase(*event.first_replaced_block);  // parser2 may never have finished that block.
      first_rolled_back_block_ = std::min(first_rolled_back_block_, *event.first_replaced_block);
    }
    if (!event.block || event.block->num >= first_rolled_back_block_) return;
    if (event.block->num > checkpoint_.num) {
      adoption_.needs_fork |= event.block->num > checkpoint_.num + 1 ||
                              adoption_.published_branch.partial_block.value_or(*event.block) != event.block;
      adoption_.published_branch.partial_block = event.block;
      adoption_.published_event_ids.insert(event.identity);
    } else {
      block_ids_.emplace(event.block->num, event.block->id);
      if (is_old(event.block->num)) ++old_event_count_;
    }
  }

  model::stream_adoption take_adoption() && {
    block_ids_[checkpoint_.num] = checkpoint_.id;
    // One old block is kept as a possible common ancestor, in case the stream has few events.
    auto& blocks = adoption_.published_branch.blocks;
    for (auto entry = block_ids_.rbegin();
         entry != block_ids_.rend() && (blocks.empty() || !is_old(blocks.front().num)); ++entry)
      blocks.push_front({entry->first, entry->second});
    if (adoption_.needs_fork) adoption_.published_branch.partial_block.reset();
    return std::move(adoption_);
  }

 private:
  bool is_old(std::uint32_t block_num) const { return checkpoint_.num - block_num >= max_block_count; }

  model::block_position checkpoint_;
  model::stream_adoption adoption_;
  std::map<std::uint32_t, digest> block_ids_;
  std::uint32_t first_rolled_back_block_ = UINT32_MAX;  // By any fork after the current event.
  std::size_t old_event_count_ = 0;
};

model::stream_adoption read_stream_tail(redis::connection& redis, const redis::key_set& keys,
                                        const model::block_position& checkpoint) {
  stream_tail_analyzer analyzer{checkpoint};
  simdjson::dom::parser parser;
  std::string end_id = "+";
  for (std::size_t entry_count = 0; entry_count < max_entry_count && !analyzer.is_finished();) {
    const auto page = redis.call({"XREVRANGE", keys.stream, end_id, "-", "COUNT", "1000"}).items;
    if (page.empty()) break;
    for (const auto& entry : page)
      analyzer.add_event(parse_event_header(parser, entry[1].get_field(redis::json_field).text));
    entry_count += page.size();
    end_id = '(' + page.back()[0].text;
  }
  return std::move(analyzer).take_adoption();
}

std::optional<operation_error> check_settings(const model::index_identity& identity) {
  if (!identity.job.empty())  // parser2's key for the progress of a job does not include the chain.
    return operation_error{error_kind::refused, "another chain in this Redis has a job named {}. Choose another name",
                           identity.job};
  if (identity.policy.format != model::stream_format::json)
    return operation_error{error_kind::invalid_config,
                           "parser2 started this index, so stream.format must be json. Set that, {}",
                           model::reset_advice};
  if (!identity.number_format)
    return operation_error{
        error_kind::invalid_config,
        "parser2 wrote this stream, and its number format depends on the version. Set stream.numberFormat: "
        "wharfkit for parser2 up to 1.8, or stream.numberFormat: typed for parser2 1.9 and later"};
  return std::nullopt;
}

}  // namespace

model::stored_index read_index(redis::connection& redis, const redis::key_set& keys,
                               const model::index_identity& identity) {
  auto stored = redis::read_index(redis, keys);
  if (!stored.foreign_sync_block) return stored;
  auto adoption = read_stream_tail(redis, keys, *stored.foreign_sync_block);
  const auto previous = stored.checkpoint.value_or(model::checkpoint_record{});
  adoption.checkpoint = {.generation = previous.generation,
                         .index_id = previous.first_block > 0 ? previous.index_id : generate_random_token(),
                         .rebuild_count = previous.rebuild_count,
                         .is_adopted = true,
                         .commit_count = previous.commit_count,
                         .event_count = previous.event_count,
                         .event_count_before_generation = previous.event_count_before_generation};
  adoption.note = {
      .kind = "adopt",
      .reason = fmt::format("taking over from parser2 after block {}; it had written {} events of the next block",
                            adoption.published_branch.get_next_block_num() - 1, adoption.published_event_ids.size())};
  adoption.settings_error = check_settings(identity);
  stored.adoption = std::move(adoption);
  return stored;
}

bool wait_until_idle(redis::connection& redis, const redis::key_set& keys, cancellation_event& cancellation) {
  const auto read_last_updated = [&] { return redis.call({"HGET", keys.sync, "last_updated"}).text; };
  const auto initial_timestamp = read_last_updated();
  const auto deadline = steady::now() + idle_threshold;  // In case parser2's clock was ahead of the local clock.
  while (initial_timestamp > format_utc_timestamp(get_unix_time_ms() - idle_threshold.count()) &&
         steady::now() < deadline) {
    cancellation.sleep(milliseconds{50});
    if (read_last_updated() != initial_timestamp) return false;
  }
  return true;
}

std::optional<std::string> read_abi(redis::connection& redis, const redis::key_set& keys, name account,
                                    std::uint32_t block_num) {
  const auto versions = redis.call({"ZREVRANGEBYSCORE", keys.get_parser2_abi_key(to_string(account)),
                                    fmt::format("({}", block_num), "-inf", "LIMIT", "0", "1"});
  return versions.items.empty() ? std::nullopt : parse_base64(versions[0].text);
}

}  // namespace windlass::parser2
