// The space that ABIs use in Redis and in memory stays bounded for any contract behavior.
#define CAF_SUITE abi_storage
#include "runtime/base/text.hpp"
#include "runtime/pipeline/batcher.hpp"
#include "runtime/redis/abi_retention.hpp"
#include "tests/support/decoding.hpp"
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

constexpr std::size_t large_abi_bytes = 200 * limits::kib;
constexpr std::size_t finality_lag = chain::options{}.finality_lag;

/// Returns an ABI with the single field `v<version>` and `padding_bytes` trailing bytes, which parsers ignore.
std::string make_abi(int version, std::size_t padding_bytes = 0) {
  return make_abi_with_fields(fmt::format("v{}:uint8", version)) + std::string(padding_bytes, '\0');
}

name make_account(std::integral auto index) {
  return name{std::to_underlying("spam"_n) + (static_cast<std::uint64_t>(index + 1) << 4)};
}

struct abi_storage_fixture : indexer_fixture {
  abi_storage_fixture() { settings["publish.contracts"] = "[alpha]"; }

  void add_block(const block_content& content) {
    blockchain.add_block(content);
    node.serve_branch(blockchain);
  }
  /// Adds one block for each version, in which `spam` sets that version and executes an action.
  void add_versions(int first_version, int last_version, std::size_t padding_bytes = 0) {
    for (int version = first_version; version <= last_version; ++version)
      add_block({.transactions = {{{{"spam"_n, "note"_n, "\7"}}}},
                 .accounts = {{"spam"_n, make_abi(version, padding_bytes)}}});
  }
  void finalize_blocks() {
    for (std::size_t i = 0; i <= finality_lag; ++i) add_block({});
  }

  std::size_t get_stored_bytes() {
    std::size_t total_bytes = 0;
    for (const auto& hash : redis.call({"HKEYS", keys.abi_bytes}).items)
      total_bytes += static_cast<std::size_t>(redis.call({"HSTRLEN", keys.abi_bytes, hash.text}).number);
    return total_bytes;
  }
  std::size_t count_large_abis() { return get_stored_bytes() / large_abi_bytes; }

  /// Returns the field name in the ABI that `abi show` prints for `spam`, or `unknown`.
  std::string get_abi_field(std::uint32_t block_num) {
    const auto result = run_command({"abi", "show", "spam", "--block", std::to_string(block_num)});
    if (result.status == 0) return join_json_fields({result.out}, "/structs/0/fields/0/name");
    return has_facts(result.err, {"spam", std::to_string(block_num), "windlass abi scan"}) ? "unknown" : result.err;
  }

  /// Indexes one more action of `spam` with a filter that lists it, and returns its `data` and `abi_guessed`.
  std::string index_next_action() {
    add_block({.transactions = {{{{"spam"_n, "note"_n, "\7"}}}}});
    CAF_REQUIRE_EQUAL(run_indexer({{"publish.contracts", "[spam]"}}).status, 0);
    return join_json_fields({read_events().back()}, "/data") + ' ' +
           join_json_fields({read_events().back()}, "/abi_guessed");
  }
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_a_filter, abi_storage_fixture)

CAF_TEST(an excluded account keeps only its current ABI and one pruning marker) {
  add_versions(2, 40, large_abi_bytes);
  finalize_blocks();
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(count_large_abis(), 1U);
  CAF_CHECK_EQUAL(redis.call({"ZCOUNT", keys.abi_versions, "2", "+inf"}).number, 2);
  CAF_CHECK_EQUAL(get_abi_field(20) + ' ' + get_abi_field(40), "unknown v40");
  CAF_CHECK_EQUAL(index_next_action(), R"({"v40":7} absent)");
}

CAF_TEST(a fork frees the orphaned ABIs and restores the previous version) {
  add_versions(2, 20, large_abi_bytes);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  blockchain.roll_back(finality_lag);
  finalize_blocks();
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(count_large_abis(), 1U);
  CAF_CHECK_EQUAL(index_next_action(), R"({"v12":7} absent)");
}

CAF_TEST(ABI bytes are retained while another account or a scan refers to them) {
  add_block({.accounts = {{"other"_n, make_abi(4, large_abi_bytes)}}});
  add_versions(3, 6, large_abi_bytes);
  finalize_blocks();
  CAF_REQUIRE_EQUAL(run_command({"abi", "scan", "--to", "3"}).status, 0);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(count_large_abis(), 3U);
  CAF_CHECK_EQUAL(get_abi_field(3), "v3");
  CAF_CHECK_EQUAL(run_command({"abi", "show", "other"}).status, 0);
}

CAF_TEST(a backfill within pruned history sets abi_guessed on its events) {
  add_versions(2, 20);
  finalize_blocks();
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  const setting_map spam_settings{{"publish.contracts", "[spam]"}, {"chain.url", node.get_api_url()}};
  CAF_REQUIRE_EQUAL(run_command({"backfill", "--from", "10", "--to", "11", "--job", "old"}, spam_settings).status, 0);
  keys = {"", blockchain.id, "old"};
  CAF_CHECK_EQUAL(join_json_fields(read_events(), "/data"), R"({"v20":7} {"v10":7})");
  CAF_CHECK_EQUAL(join_json_fields(read_events(), "/abi_guessed"), "true absent");
}

CAF_TEST(a scan restores pruned history only for the range that it reads) {
  add_versions(2, 30);
  finalize_blocks();
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CHECK_FACTS(run_command({"abi", "export", files.get_path("abis")}).out, "windlass abi scan");
  const auto check_scans = [&] {
    CAF_REQUIRE_EQUAL(run_command({"abi", "scan", "--to", "10"}).status, 0);
    CAF_CHECK_EQUAL(get_abi_field(2) + ' ' + get_abi_field(10) + ' ' + get_abi_field(11), "v2 v10 unknown");
    CAF_REQUIRE_EQUAL(run_command({"abi", "import", files.get_path("abis")}).status, 0);
    CAF_CHECK_EQUAL(get_abi_field(2) + ' ' + get_abi_field(10) + ' ' + get_abi_field(11), "v2 v10 unknown");
    CAF_REQUIRE_EQUAL(run_command({"abi", "scan"}).status, 0);
    CAF_CHECK_EQUAL(get_abi_field(11) + ' ' + get_abi_field(29), "v11 v29");
  };
  check_scans();
  redis.call({"FLUSHALL"});
  CAF_REQUIRE_EQUAL(run_command({"abi", "import", files.get_path("abis")}).status, 0);
  check_scans();
}

CAF_TEST(an account that passes the filter keeps superseded ABIs up to its budget) {
  settings["publish.contracts"] = "[spam]";
  add_versions(2, 100, large_abi_bytes);
  finalize_blocks();
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_LESS(get_stored_bytes(), limits::superseded_abi_bytes_per_account + 2 * large_abi_bytes);
  CAF_CHECK_EQUAL(get_abi_field(50) + ' ' + get_abi_field(99) + ' ' + get_abi_field(100), "v50 unknown v100");

  CAF_REQUIRE_EQUAL(run_command({"abi-prune", "--contract", "spam", "--older-than", "100"}).status, 0);
  add_versions(101, 102, large_abi_bytes);
  finalize_blocks();
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(count_large_abis(), 3U);
}

CAF_TEST(many accounts that set and clear an ABI share one budget) {
  redis.call({"CONFIG", "SET", "maxmemory", "24mb"});
  settings["publish.contracts"] = "['spam*']";
  for (int i = 1; i <= 150; ++i)
    add_block({.accounts = {{make_account(i), make_abi(i, large_abi_bytes)}, {make_account(i - 1), ""}}});
  finalize_blocks();
  CAF_REQUIRE_EQUAL(run_indexer({{"reconnect.maxAttempts", "1"}}).status, 0);
  CAF_CHECK_LESS(get_stored_bytes(), 6 * limits::mib + 2 * large_abi_bytes);
}

CAF_TEST(reversible versions are bounded and a fork to a pruned version publishes raw data) {
  redis.call({"CONFIG", "SET", "maxmemory", "24mb"});
  blockchain = chain{{.first_block = 1, .finality_lag = 1000}};
  simulated_node stalled_node{blockchain};
  settings["ship.url"] = stalled_node.get_url();
  settings["publish.contracts"] = "[spam]";
  for (int version = 2; version <= 150; ++version)
    blockchain.add_block({.accounts = {{"spam"_n, make_abi(version, large_abi_bytes)}}});
  stalled_node.serve_branch(blockchain);
  CAF_REQUIRE_EQUAL(run_indexer({{"reconnect.maxAttempts", "1"}}).status, 0);
  CAF_CHECK_LESS(get_stored_bytes(), 6 * limits::mib + 2 * large_abi_bytes);
  blockchain.roll_back(2);
  for (int i = 0; i < 3; ++i) blockchain.add_block({.transactions = {{{{"spam"_n, "note"_n, "\7"}}}}});
  stalled_node.serve_branch(blockchain);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CHECK_CONTAINS(read_events().back(), R"("raw_hex":"07")");
}

CAF_TEST(an account that exhausts the reversible budget evicts no version of another account) {
  redis.call({"CONFIG", "SET", "maxmemory", "24mb"});
  blockchain = chain{{.first_block = 1, .finality_lag = 1000}};
  simulated_node stalled_node{blockchain};
  settings["ship.url"] = stalled_node.get_url();
  for (int version = 2; version <= 50; ++version)
    blockchain.add_block({.accounts = {{"spam"_n, make_abi(version, large_abi_bytes)}}});
  for (const int version : {1, 2})
    blockchain.add_block({.accounts = {{"alpha"_n, make_abi(version, large_abi_bytes)}}});
  stalled_node.serve_branch(blockchain);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  blockchain.roll_back(1);
  for (int i = 0; i < 2; ++i) blockchain.add_block({.transactions = {{{{"alpha"_n, "note"_n, "\7"}}}}});
  stalled_node.serve_branch(blockchain);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CHECK_CONTAINS(read_events().back(), R"("data":{"v1":7})");
}

CAF_TEST(the ABIs stored for parser2 are bounded and are rolled back on a fork) {
  redis.call({"HSET", keys.sync, "block_num", "1", "block_id", to_hex(blockchain.get_head().position.id),
              "last_updated", format_utc_timestamp(0)});
  settings["stream.numberFormat"] = "wharfkit";
  const auto key = keys.get_parser2_abi_key("spam");
  redis.call({"ZADD", key, "1", "stored by parser2"});
  add_versions(2, 30);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  blockchain.roll_back(2);
  add_versions(100, 100);
  finalize_blocks();
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(redis.call({"ZCARD", key}).number, 2);
  CAF_CHECK_EQUAL(redis.call({"ZSCORE", key, to_base64(make_abi(100))}).text, "29");
}

CAF_TEST(paginated reads return each version exactly once) {
  redis.call({"EVAL",
              "for i = 1, 45000 do local block = i <= 5 and 1 or i <= 25000 and 2 or math.floor(i / 7) "
              "redis.call('ZADD', KEYS[1], block, 'spam:' .. i .. ':none') end",
              "1", keys.abi_versions});
  const auto versions = redis::read_versions(redis.get_connection(), keys.abi_versions, 0, UINT32_MAX);
  CAF_CHECK_EQUAL(versions.size(), 45'000U);
  CAF_CHECK(std::ranges::adjacent_find(versions, {}, &redis::stored_version::block_num) == versions.end());
}

CAF_TEST(a reset frees the ABIs of the old generation) {
  add_versions(2, 20, large_abi_bytes);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_REQUIRE_EQUAL(run_command({"reset", "--yes"}).status, 0);
  CAF_REQUIRE_EQUAL(run_indexer({{"stop.after", "1"}}).status, 0);
  CAF_CHECK_EQUAL(count_large_abis(), 0U);
}

CAF_TEST_FIXTURE_SCOPE_END()

CAF_TEST(a full catalog omits new accounts but records a cleared ABI) {
  std::vector<model::catalog_edit> edits;
  edits.reserve(limits::accounts_without_abi);
  for (std::uint64_t i = 0; i < limits::accounts_without_abi; ++i)
    edits.push_back({make_account(i), model::known_abi{}});
  const decoder::filter match_all_filter{{}};
  abi::abi_cache cache;
  pipeline::batcher batcher{model::catalog_history{model::abi_catalog{}.copy_with_edits(edits)}, match_all_filter,
                            cache, [](const model::batch&) {}};
  const action_spec create_action{"eosio"_n, "newaccount"_n,
                                  packer{}.write_value("alice"_n).write_value("created"_n).str()};
  model::block block{{.position = {5}}};
  block.traces.append(pack_traces({{{create_action}}}, 1));
  block.deltas.append(pack_deltas({.accounts = {{"created"_n, ""}, {"cleared"_n, ""}}}));
  batcher.add_block(std::move(block));
  CAF_CHECK(batcher.get_abis().find("cleared"_n) != nullptr);
  CAF_CHECK(batcher.get_abis().find("created"_n) == nullptr);
}

CAF_TEST(catalog versions are independent and their diff is exact) {
  random_engine random{1};
  std::map<name, model::known_abi> expected;
  model::abi_catalog catalog;
  for (std::uint32_t round = 0; round < 200; ++round) {
    std::vector<model::catalog_edit> edits;
    const auto previous_expected = expected;
    for (int i = 0; i < 20; ++i) {
      const auto account = make_account(get_random_below(random, 2000));
      const bool is_removal = get_random_below(random, 4) == 0;
      expected[account] = {.guessed_through_block = round};
      edits.push_back({account, is_removal ? std::nullopt : std::optional{expected[account]}});
      if (is_removal) expected.erase(account);
    }
    const auto previous_catalog = catalog;
    catalog = catalog.copy_with_edits(edits);
    const auto has_entries = [](const model::abi_catalog& actual, const auto& entries) {
      return actual.size() == entries.size() && std::ranges::all_of(entries, [&](const auto& entry) {
               return actual.find(entry.first) != nullptr && *actual.find(entry.first) == entry.second;
             });
    };
    CAF_REQUIRE(has_entries(previous_catalog, previous_expected) &&
                has_entries(previous_catalog.copy_with_edits(catalog.get_edits_since(previous_catalog)), expected));
  }
}

CAF_TEST(the batches of an initial state snapshot share one catalog) {
  const decoder::filter match_all_filter{{}};
  abi::abi_cache cache;
  std::vector<std::size_t> catalog_sizes;
  pipeline::batcher batcher{{}, match_all_filter, cache, [&](const model::batch& emitted_batch) {
                              catalog_sizes.push_back(emitted_batch.abis.size());
                            }};
  batcher.begin_snapshot(1);
  for (int i = 0; i < 3; ++i) {
    batcher.add_abi(1, {make_account(i), make_abi(i)});
    batcher.add_chunk({{.position = {1}, .chunk = model::snapshot_chunk{.is_last = i == 2}}});
  }
  CAF_CHECK(catalog_sizes == (std::vector<std::size_t>{0, 0, 3}));
}
