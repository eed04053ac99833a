#include "runtime/compat/parser2/abi_prune.hpp"

namespace windlass::parser2 {

void prune_abis(redis::connection& redis, const std::string& key_prefix, const redis::prune_request& request,
                std::map<name, redis::prune_count>& counts) {
  const auto prefix = redis::key_set{key_prefix, {}}.get_parser2_abi_key("");
  for (const auto& key : redis::scan_keys(redis, prefix)) {
    const auto account = parse_name(key.substr(prefix.size()));
    if (!account || request.contract.value_or(*account) != *account) continue;
    const auto count_versions = [&](const std::string& max_score) {
      return static_cast<std::size_t>(redis.call({"ZCOUNT", key, "-inf", max_score}).number);
    };
    const auto total_count = count_versions("+inf");
    const auto old_count = count_versions(std::to_string(request.older_than));
    const auto removed_count = counts[*account].add_versions(old_count, total_count);
    if (removed_count > 0 && !request.is_dry_run)
      redis.call({"ZREMRANGEBYRANK", key, "0", std::to_string(removed_count - 1)});
  }
}

}  // namespace windlass::parser2
