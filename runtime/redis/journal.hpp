// Records each decision that affected an index, with its reason. Keeps the newest `limits::journal_entries`.
#pragma once

#include "runtime/model/recovery_plan.hpp"
#include "runtime/redis/keys.hpp"

namespace windlass::redis {

struct journal_entry {
  std::int64_t unix_ms = 0;
  std::string writer;
  model::journal_note note;
};

void write_journal(connection& redis, const key_set& keys, const std::string& writer, const model::journal_note& note);
/// Returns the newest `max_entry_count` entries, oldest first.
std::vector<journal_entry> read_journal(connection& redis, const key_set& keys, std::size_t max_entry_count);

}  // namespace windlass::redis
