// The commit's XADD commands, and the scripts that measure and trim the stream.
#include "tests/simulation/simulated_redis.hpp"

#include "runtime/base/text.hpp"

namespace windlass::test {

void simulated_redis::append_events(const model::commit& commit, std::int64_t unix_ms) {
  for (const auto& run : commit.runs) {
    auto payloads = run.payloads;
    for (const auto& entry : run.entries) {
      const auto id = stream.make_next_id(std::max<std::int64_t>(unix_ms - clock_lag_ms, 0));
      if (run.forked_from && &entry == run.entries.data()) forks.push_back({.id = id, .block_num = *run.forked_from});
      stream.entries.push_back(std::make_shared<const stream_entry>(
          id, stream.count_events_from(0), payloads.substr(0, entry.bytes), commit.checkpoint));
      payloads.remove_prefix(entry.bytes);
    }
  }
}

std::size_t simulated_redis::trim_stream(std::uint64_t keep_event_count) {
  const auto previous_count = stream.removed_count;
  const auto needed_index = stream.find_needed_index();
  while (stream.removed_count < needed_index && stream.count_events_from(stream.removed_count + 1) >= keep_event_count)
    ++stream.removed_count;
  if (stream.removed_count == previous_count) return 0;
  const auto& entry = *stream.entries[stream.removed_count - 1];
  last_trimmed = {.id = entry.id,
                  .block_id = entry.get_block_id(),
                  .removed_count = static_cast<std::int64_t>(stream.removed_count)};
  return stream.removed_count - previous_count;
}

model::backlog simulated_redis::poll_backlog(const pipeline::commit_scheduler::poll_backlog& options) {
  model::backlog backlog{.bytes = 0};
  if (options.trim) {
    backlog.trimmed_entry_count = trim_stream(options.keep_event_count.value_or(0));
    backlog.is_keep_limited = stream.removed_count < stream.find_needed_index();
  }
  backlog.event_count = stream.count_events_from(stream.removed_count);
  backlog.published_event_count = checkpoint ? checkpoint->event_count : 0;
  backlog.reversible_event_count = model::count_reversible_events(backlog.event_count, backlog.published_event_count,
                                                                  checkpoint ? checkpoint->final_event_count : 0);
  for (const auto& [group_name, hold] : holds) {
    if (!stream.groups.contains(group_name)) continue;
    if (hold == "irreversible") backlog.irreversible_group = group_name;
    if (const auto block_num = parse_number<std::uint32_t>(hold).value_or(0); block_num > backlog.catch_up_block) {
      backlog.catch_up_group = group_name;
      backlog.catch_up_block = block_num;
    }
  }
  return backlog;
}

}  // namespace windlass::test
