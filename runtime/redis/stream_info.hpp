// Reads XINFO STREAM and XINFO GROUPS. A stream that does not exist is reported as empty.
#pragma once

#include <optional>

#include "runtime/redis/connection.hpp"

namespace windlass::redis {

struct stream_info {
  std::string last_generated_id = "0-0";
  std::int64_t length = 0;
  std::optional<std::string> first_entry_id;
  // Redis 6 reports neither of these.
  std::optional<std::int64_t> entries_added = 0;
  std::optional<std::string> max_deleted_entry_id = "0-0";
};

/// Pipelines the command. Read its reply with `receive_stream_info` or `receive_entries_added`.
void send_xinfo_stream(connection& redis, const std::string& stream);
stream_info receive_stream_info(connection& redis);
stream_info parse_stream_info(const reply& fields);
/// Throws `redis_misconfigured` if the server does not report `entries-added`.
std::uint64_t receive_entries_added(connection& redis);

struct group_info {
  std::string name;
  std::string last_delivered_id;
  std::int64_t pending_count = 0;
  std::optional<std::int64_t> lag, entries_read;  ///< Unset if Redis cannot compute them.
};

/// Returns no groups if `xinfo_reply` is an error.
std::vector<group_info> parse_groups(const reply& xinfo_reply);
std::vector<group_info> read_groups(connection& redis, const std::string& stream);
std::optional<group_info> find_group(connection& redis, const std::string& stream, const std::string& name);

}  // namespace windlass::redis
