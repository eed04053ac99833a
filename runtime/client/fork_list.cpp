#include "runtime/client/fork_list.hpp"

#include "runtime/base/text.hpp"
#include "runtime/client/entry_reader.hpp"
#include "runtime/client/seek.hpp"

namespace windlass::client {

std::vector<listed_fork> parse_listed_forks(const redis::reply& members) {
  const auto& items = members.items;
  std::vector<listed_fork> forks;
  for (std::size_t i = 0; i + 1 < items.size(); i += 2)
    forks.push_back(
        {.entry_id = items[i].text, .block_num = parse_number<std::uint32_t>(items[i + 1].text).value_or(0)});
  return forks;
}

std::vector<listed_fork> read_listed_forks(redis::connection& redis, const redis::key_set& keys) {
  return parse_listed_forks(redis.call({"ZRANGE", keys.forks, "0", "-1", "WITHSCORES"}));
}

std::vector<listed_fork> scan_parser2_forks(redis::connection& redis, const redis::key_set& keys,
                                            const std::string& first_id, std::string_view last_id,
                                            std::uint32_t first_windlass_block) {
  std::vector<listed_fork> forks;
  entry_reader reader;
  for_each_entry(redis, keys.stream, first_id, last_id, [&](const redis::reply& entry) {
    if (!try_invoke([&] { reader.load_entry(entry); })) return true;
    const auto& first_event = reader.get_events().front();
    if (first_event.kind == event_kind::fork) forks.push_back({entry[0].text, first_event.block_num});
    return first_event.block_num < first_windlass_block + parser2_fork_depth;
  });
  return forks;
}

bool is_listed_fork(redis::connection& redis, const redis::key_set& keys, std::string_view entry_id) {
  return !redis.call({"ZSCORE", keys.forks, entry_id}).is_nil();
}

}  // namespace windlass::client
