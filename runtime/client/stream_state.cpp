#include "runtime/client/stream_state.hpp"

#include <algorithm>

#include "runtime/base/limits.hpp"
#include "runtime/base/text.hpp"

namespace windlass::client {
namespace {

constexpr std::size_t max_page_entry_count = 1000;

}  // namespace

entry_number parse_entry_id(std::string_view entry_id) {
  const auto dash_index = entry_id.find('-');
  const auto parse_part = [](std::string_view digits) {
    return entry_number{parse_number<std::uint64_t>(digits).value_or(0)};
  };
  return parse_part(entry_id.substr(0, dash_index)) << 64U | parse_part(entry_id.substr(dash_index + 1));
}

std::string format_entry_id(entry_number number) {
  return fmt::format("{}-{}", static_cast<std::uint64_t>(number >> 64U), static_cast<std::uint64_t>(number));
}

stream_state read_stream_state(redis::connection& redis, const std::string& stream) {
  redis::send_xinfo_stream(redis, stream);
  return receive_stream_state(redis);
}

stream_state receive_stream_state(redis::connection& redis) {
  return make_stream_state(redis::receive_stream_info(redis));
}

stream_state make_stream_state(const redis::stream_info& info) {
  return {.last_id = info.last_generated_id,
          .length = info.length,
          .removed_count =
              info.entries_added.transform([&](std::int64_t added_count) { return added_count - info.length; }),
          .first_id = info.first_entry_id.transform(parse_entry_id),
          .max_deleted_id = info.max_deleted_entry_id.transform(parse_entry_id)};
}

void adaptive_page_size::adapt_to_page(const std::vector<redis::reply>& page) {
  if (page.empty()) return;
  std::size_t byte_count = 0;
  for (const auto& entry : page)
    for (const auto& part : entry[1].items) byte_count += part.text.size();
  adapt_to_page(page.size(), byte_count, target_page_bytes);
}

void adaptive_page_size::adapt_to_page(std::size_t entry_count, std::size_t byte_count, std::size_t target_bytes) {
  if (byte_count > max_page_bytes / 2) {
    // The page may have been truncated, in which case its average entry size does not predict the next page.
    entry_count_ = 1;
    return;
  }
  // The count at most doubles, because a few small entries do not predict the size of the following entries.
  entry_count_ = std::clamp<std::size_t>(target_bytes * entry_count / (byte_count + 1), 1,
                                         std::min(2 * entry_count_, max_page_entry_count));
}

void for_each_entry(redis::connection& redis, const std::string& stream, std::string start_id, std::string_view end_id,
                    const std::function<bool(const redis::reply&)>& visit) {
  for (adaptive_page_size page_size;;) {
    redis.send({"XRANGE", stream, start_id, end_id, "COUNT", page_size.str()});
    const auto page = receive_range(redis);
    if (page.empty() || !std::ranges::all_of(page, visit)) return;
    start_id = '(' + page.back()[0].text;
    page_size.adapt_to_page(page);
  }
}

std::vector<redis::reply> receive_range(redis::connection& redis) {
  return redis.receive_truncated(1, max_page_bytes).items;
}

std::vector<redis::reply> receive_entries(redis::connection& redis) {
  auto reply = redis.receive_truncated(3, max_page_bytes);
  if (reply.items.empty()) return {};
  return std::move(reply.items[0].items.at(1).items);
}

std::string format_block_timeout(const model::redis_options& redis_options) {
  return std::to_string(std::clamp<std::int64_t>(redis_options.timeout.count() / 2, 1, 1000));
}

bool is_outage(const operation_error& cause) {
  using enum error_kind;
  return cause.kind == redis_unreachable || cause.kind == redis_unavailable || cause.kind == redis_out_of_memory;
}

}  // namespace windlass::client
