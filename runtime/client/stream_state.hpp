// Entry ids, the state of a stream, and paged reads.
#pragma once

#include <algorithm>
#include <optional>

#include "runtime/base/limits.hpp"
#include "runtime/model/redis_options.hpp"
#include "runtime/redis/stream_info.hpp"

namespace windlass::client {

/// An entry id as an integer with the milliseconds in the upper 64 bits, so that ids can be compared and bisected.
using entry_number = __uint128_t;
entry_number parse_entry_id(std::string_view entry_id);
std::string format_entry_id(entry_number number);

/// The position before every entry.
inline constexpr std::string_view stream_start_id = "0-0";

struct stream_state {
  std::string last_id{stream_start_id};  ///< The id of the last added entry, which may have been removed.
  std::int64_t length = 0;
  std::optional<std::int64_t> removed_count = 0;  ///< Unknown before Redis 7.
  std::optional<entry_number> first_id;
  /// The highest id that XDEL has removed; XTRIM does not change it. Unknown before Redis 7.
  std::optional<entry_number> max_deleted_id = 0;

  /// Returns `max_deleted_id` with a correction: the indexer may lower it by one, so that Redis still reports each
  /// group's lag.
  std::optional<entry_number> get_last_deleted_id(entry_number trim_boundary) const {
    return max_deleted_id.transform([&](entry_number id) { return id != 0 && id + 2 == trim_boundary ? id + 1 : id; });
  }
};

stream_state make_stream_state(const redis::stream_info& info);
/// A stream that does not exist counts as empty.
stream_state read_stream_state(redis::connection& redis, const std::string& stream);
/// Like `read_stream_state`, for an `XINFO STREAM` that has already been sent.
stream_state receive_stream_state(redis::connection& redis);

inline constexpr std::size_t target_page_bytes = 512 * limits::kib;
/// A page may exceed this limit by one entry.
inline constexpr std::size_t max_page_bytes = 4 * limits::mib;

/// The number of entries to request per page. It adapts to the entry size, which ranges from 300 bytes to megabytes.
class adaptive_page_size {
 public:
  std::string str(std::size_t max_count = SIZE_MAX) const { return std::to_string(std::min(entry_count_, max_count)); }
  void adapt_to_page(const std::vector<redis::reply>& page);
  void adapt_to_page(std::size_t entry_count, std::size_t byte_count, std::size_t target_bytes);

 private:
  std::size_t entry_count_ = 16;
};

/// Receives the entries in the reply of an XRANGE or XREVRANGE. A page that exceeds the byte limit is truncated.
std::vector<redis::reply> receive_range(redis::connection& redis);
/// Like `receive_range`, for an XREAD or XREADGROUP on one stream.
std::vector<redis::reply> receive_entries(redis::connection& redis);

/// Calls `visit` for each entry from `start_id` to `end_id`, which are XRANGE bounds, until it returns false.
void for_each_entry(redis::connection& redis, const std::string& stream, std::string start_id, std::string_view end_id,
                    const std::function<bool(const redis::reply&)>& visit);

/// Returns a timeout for BLOCK, in milliseconds, that expires well before the connection's timeout.
std::string format_block_timeout(const model::redis_options& redis_options);

/// Whether `cause` is a Redis outage that may be transient.
bool is_outage(const operation_error& cause);
inline constexpr milliseconds reconnect_delay{250};

}  // namespace windlass::client
