#include "runtime/redis/keys.hpp"

#include <set>

namespace windlass::redis {

key_set::key_set(std::string key_prefix, const digest& id, const std::string& job)
    : prefix{std::move(key_prefix)},
      chain_id{id},
      chain_id_hex{to_hex(id)},
      is_job{!job.empty()},
      stream{prefix + "ce:parser2:" + chain_id_hex + (job.empty() ? ":events" : ":reparse:" + job)},
      sync{prefix + (job.empty() ? "parser2:sync:" + chain_id_hex : "parser2:reparse:" + job)},
      chain_prefix{prefix + "windlass:" + chain_id_hex + ':'},
      abi_bytes{chain_prefix + "abi:bytes"},
      abi_references{chain_prefix + "abi:references"},
      scanned_versions{chain_prefix + "scanned:versions"},
      scanned_ranges{chain_prefix + "scanned:ranges"} {
  const auto index_prefix = job.empty() ? chain_prefix : chain_prefix + "job:" + job + ':';
  checkpoint = index_prefix + "checkpoint";
  lease = index_prefix + "lease";
  fence = index_prefix + "fence";
  blocks = index_prefix + "blocks";
  forks = index_prefix + "forks";
  abi_versions = index_prefix + "abi:versions";
  abi_reversible = abi_versions + ":reversible";
  abi_current = abi_versions + ":current";
  abi_usage = abi_versions + ":usage";
  abi_fetched = index_prefix + "abi:fetched";
  journal = index_prefix + "journal";
  status = index_prefix + "status";
  standby = index_prefix + "standby";
  trimmed = index_prefix + "trimmed";
  last_trimmed = trimmed + ":last";
  holds = index_prefix + "holds";
}

std::vector<std::string> scan_keys(connection& redis, std::string_view prefix) {
  std::string pattern;
  for (const char character : prefix) pattern += {'\\', character};
  pattern += '*';
  std::set<std::string> matching_keys;
  std::string scan_cursor = "0";
  do {
    const auto page = redis.call({"SCAN", scan_cursor, "MATCH", pattern, "COUNT", "10000"});
    scan_cursor = page[0].text;
    for (const auto& key : page[1].items) matching_keys.insert(key.text);
  } while (scan_cursor != "0");
  return {std::from_range, matching_keys};
}

std::vector<digest> find_indexed_chains(connection& redis, const std::string& key_prefix) {
  std::set<digest> chains;
  std::set<digest> journal_chains;
  for (const auto& prefix : {key_prefix + "parser2:sync:", key_prefix + "ce:parser2:", key_prefix + "windlass:"})
    for (const auto& key : scan_keys(redis, prefix))
      if (const auto id = parse_digest(key.substr(prefix.size(), 2 * sizeof(digest))))
        (key.ends_with(":journal") ? journal_chains : chains).insert(*id);
  // A start with a mistyped `chain.id` leaves only a journal, which must not make the real index ambiguous.
  return {std::from_range, chains.empty() ? journal_chains : chains};
}

}  // namespace windlass::redis
