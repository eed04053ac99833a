#include "runtime/redis/abi_store.hpp"

#include <ranges>
#include <set>

#include "runtime/base/text.hpp"
#include "runtime/redis/abi_retention.hpp"

namespace windlass::redis {
namespace {

// The suffix of an `abi:fetched` member that is known to come from the indexed branch. Storage format 1 has no such
// members.
constexpr std::string_view verified_suffix = ":verified";

std::string format_hash(const digest& hash) {
  return hash == model::no_abi ? "none" : to_hex(hash);
}

std::string format_fetched_member(name account, const model::known_abi& abi) {
  return fmt::format("{}:{}:{}:{}", to_string(account), abi.guessed_through_block, format_hash(abi.hash),
                     format_hash(abi.guessed_hash));
}

/// Parses the colon-separated parts of a sorted set member.
class member_reader {
 public:
  member_reader(const std::string& key, std::string_view member, std::size_t expected_part_count)
      : key_{key}, parts_{split_text(member, ':')} {
    if (parts_.size() != expected_part_count) throw_invalid_member();
  }

  name get_account() const { return get_or_throw(parse_name(parts_[0])); }
  std::uint32_t get_block_num() const { return get_or_throw(parse_number<std::uint32_t>(parts_[1])); }
  bool is_pruned() const { return parts_[2] == "pruned"; }
  digest get_hash(std::size_t index) const {
    return parts_[index] == "none" ? model::no_abi : get_or_throw(parse_digest(parts_[index]));
  }

 private:
  template <class T>
  T get_or_throw(std::optional<T> value) const {
    if (!value) throw_invalid_member();
    return *value;
  }

  [[noreturn]] void throw_invalid_member() const {
    throw operation_error{error_kind::storage_format, "{} is corrupt: one of its members cannot be parsed", key_};
  }

  const std::string& key_;
  std::vector<std::string_view> parts_;
};

/// Reads in pages, so that neither Redis nor this process buffers a long history in one reply. Pages are addressed by
/// score, because a running indexer removes members, which shifts the ranks.
template <class Visit>
void for_each_member(connection& redis, const std::string& key, std::uint32_t first_block, std::uint32_t last_block,
                     Visit visit) {
  constexpr std::size_t page_size = 10'000;
  auto min_score = std::to_string(first_block);
  for (std::size_t offset = 0;;) {
    const auto page = redis
                          .call({"ZRANGEBYSCORE", key, min_score, std::to_string(last_block), "WITHSCORES", "LIMIT",
                                 std::to_string(offset), std::to_string(page_size)})
                          .items;
    const bool is_last_page = page.size() < 2 * page_size;
    // The members of the page's last block are read again with the next page, unless they fill this one.
    const bool visits_entire_page = is_last_page || page[1].text == page.back().text;
    for (std::size_t i = 0; i < page.size() && (visits_entire_page || page[i + 1].text != page.back().text); i += 2)
      visit(page[i].text);
    if (is_last_page) return;
    if (page.back().text != min_score) offset = 0;
    if (visits_entire_page) offset += page_size;
    min_score = page.back().text;
  }
}

}  // namespace

command_list make_permanent_bytes_commands(const key_set& keys, const model::abi_blob& abi) {
  return {{"HSET", keys.abi_bytes, to_hex(abi.hash), abi.packed}, {"HDEL", keys.abi_references, to_hex(abi.hash)}};
}

std::string stored_version::format_member() const {
  return fmt::format("{}:{}:{}", to_string(account), block_num, hash ? format_hash(*hash) : "pruned");
}

command_list make_version_commands(const key_set& keys, const std::string& key,
                                   std::span<const model::abi_version> versions) {
  command_list commands;
  if (versions.empty()) return commands;
  std::vector<std::string> add_command{"ZADD", key};
  std::vector<std::string> remove_counts_command{"HDEL", keys.abi_references};
  std::set<digest> stored_hashes;
  for (const auto& [block_num, account, abi, retention] : versions) {
    add_command.insert(add_command.end(),
                       {std::to_string(block_num),
                        stored_version{account, block_num, abi ? abi->hash : model::no_abi}.format_member()});
    if (!abi) continue;
    if (stored_hashes.insert(abi->hash).second)
      commands.push_back({"HSET", keys.abi_bytes, to_hex(abi->hash), abi->packed});
    if (retention == model::abi_retention::permanent || key == keys.scanned_versions)
      remove_counts_command.push_back(to_hex(abi->hash));
  }
  if (remove_counts_command.size() > 2) commands.push_back(std::move(remove_counts_command));
  commands.push_back(std::move(add_command));
  return commands;
}

command_list make_fetched_commands(const key_set& keys, const model::fetched_abis& fetched) {
  command_list commands;
  for (const auto& abi : fetched.blobs) commands.append_range(make_permanent_bytes_commands(keys, *abi));
  for (const auto& [account, known_abi] : fetched.discarded)
    if (known_abi) commands.push_back({"ZREM", keys.abi_fetched, format_fetched_member(account, *known_abi)});
  for (const auto& [account, known_abi] : fetched.accounts) {
    if (!known_abi || known_abi->is_unknown) continue;
    auto member = format_fetched_member(account, *known_abi);
    if (!known_abi->is_unverified) {
      commands.push_back({"ZREM", keys.abi_fetched, member});
      member += verified_suffix;
    }
    commands.push_back({"ZADD", keys.abi_fetched, std::to_string(known_abi->guessed_through_block), std::move(member)});
  }
  return commands;
}

command_list make_abi_commands(const key_set& keys, const model::commit& commit) {
  command_list commands;
  if (commit.roll_back_from)
    for (const auto& key : {keys.abi_versions, keys.abi_fetched})
      commands.push_back({"ZREMRANGEBYSCORE", key, std::to_string(*commit.roll_back_from), "+inf"});
  commands.append_range(make_version_commands(keys, keys.abi_versions, commit.abi_versions) | std::views::as_rvalue);
  commands.append_range(make_fetched_commands(keys, commit.fetched) | std::views::as_rvalue);
  // parser2 would resume with stale ABIs if the operator switched back to it.
  for (const auto& version : commit.abi_versions)
    if (commit.checkpoint.is_adopted && version.abi)
      commands.push_back({"ZADD", keys.get_parser2_abi_key(to_string(version.account)),
                          std::to_string(version.block_num), to_base64(version.abi->packed)});
  return add_retention_commands(keys, commit, std::move(commands));
}

std::vector<stored_version> read_versions(connection& redis, const std::string& key, std::uint32_t first_block,
                                          std::uint32_t last_block, std::uint32_t compact_through) {
  std::vector<stored_version> versions;
  std::map<name, std::size_t> compacted_indexes;
  for_each_member(redis, key, first_block, last_block, [&](std::string_view text) {
    const member_reader member{key, text, 3};
    const stored_version version{member.get_account(), member.get_block_num(),
                                 member.is_pruned() ? std::nullopt : std::optional{member.get_hash(2)}};
    const auto index = version.block_num <= compact_through
                           ? compacted_indexes.try_emplace(version.account, versions.size()).first->second
                           : versions.size();
    if (index < versions.size())
      versions[index] = version;
    else
      versions.push_back(version);
  });
  std::ranges::stable_sort(versions, {}, &stored_version::block_num);
  return versions;
}

model::abi_catalog read_fetched_entries(connection& redis, const std::string& key) {
  std::vector<model::catalog_edit> edits;
  for_each_member(redis, key, 0, UINT32_MAX, [&](std::string_view text) {
    const bool is_verified = text.ends_with(verified_suffix);
    const member_reader member{key, text, is_verified ? 5U : 4U};
    edits.push_back({member.get_account(), model::known_abi{.hash = member.get_hash(2),
                                                            .guessed_through_block = member.get_block_num(),
                                                            .guessed_hash = member.get_hash(3),
                                                            .is_unverified = !is_verified}});
  });
  return model::abi_catalog{}.copy_with_edits(edits);
}

model::abi_catalog read_fetched_catalog(connection& redis, const std::string& key) {
  auto edits = read_fetched_entries(redis, key).get_edits_since({});
  for (auto& [account, known_abi] : edits)
    if (known_abi && known_abi->is_unverified) known_abi->guessed_through_block = UINT32_MAX;
  return model::abi_catalog{}.copy_with_edits(edits);
}

std::vector<model::abi_blob_ptr> read_blobs(connection& redis, const key_set& keys, std::span<const digest> hashes) {
  for (const auto& hash : hashes) redis.send({"HGET", keys.abi_bytes, to_hex(hash)});
  std::vector<model::abi_blob_ptr> blobs;
  for (const auto& hash : hashes)
    blobs.push_back(std::make_shared<model::abi_blob>(model::abi_blob{hash, redis.receive().text}));
  for (const auto& abi : blobs)
    if (compute_sha256(abi->packed) != abi->hash)
      throw missing_abi_error{
          {error_kind::storage_format, "{} is missing the ABI {}. Restore Redis from a backup, or run 'windlass reset'",
           keys.abi_bytes, to_hex(abi->hash)},
          abi->hash};
  return blobs;
}

std::vector<std::int64_t> read_blob_sizes(connection& redis, const key_set& keys, std::span<const digest> hashes) {
  for (const auto& hash : hashes) redis.send({"HSTRLEN", keys.abi_bytes, to_hex(hash)});
  std::vector<std::int64_t> sizes(hashes.size());
  for (auto& size : sizes) size = redis.receive().number;
  return sizes;
}

void blob_writer::add_blob(const model::abi_blob& abi) {
  constexpr std::size_t commands_per_transaction = 256;
  commands_.append_range(make_permanent_bytes_commands(keys_, abi));
  if (commands_.size() >= commands_per_transaction) flush();
}

void blob_writer::flush() {
  run_transaction(redis_, std::exchange(commands_, {}));
}

bool run_transaction(connection& redis, const command_list& commands) {
  redis.send({"MULTI"});
  for (const auto& command : commands) redis.send(command);
  redis.send({"EXEC"});
  const auto result = redis.discard_replies(commands.size() + 2, 0);
  if (result.is_error()) throw parse_error_reply(result.text);
  return !result.is_nil();
}

}  // namespace windlass::redis
