#include "runtime/redis/journal.hpp"

#include <algorithm>

#include "runtime/base/text.hpp"

namespace windlass::redis {

void write_journal(connection& redis, const key_set& keys, const std::string& writer, const model::journal_note& note) {
  redis.call({"XADD", keys.journal, "MAXLEN", std::to_string(limits::journal_entries), "*", "kind", note.kind, "reason",
              note.reason, "by", writer});
}

std::vector<journal_entry> read_journal(connection& redis, const key_set& keys, std::size_t max_entry_count) {
  std::vector<journal_entry> entries;
  for (const auto& entry :
       redis.call({"XREVRANGE", keys.journal, "+", "-", "COUNT", std::to_string(max_entry_count)}).items) {
    auto fields = entry[1].to_field_map();
    entries.push_back({.unix_ms = parse_number<std::int64_t>(split_text(entry[0].text, '-')[0]).value_or(0),
                       .writer = fields["by"],
                       .note = {fields["kind"], fields["reason"]}});
  }
  std::ranges::reverse(entries);
  return entries;
}

}  // namespace windlass::redis
