// The lease, the checkpoint record, and the operator commands for both.
#define CAF_SUITE leadership
#include "runtime/redis/journal.hpp"
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

struct leadership_fixture : indexer_fixture {
  leadership_fixture() { produce_blocks(30); }

  bool is_leader(const process& indexer) {
    return redis.call({"GET", keys.lease}).text.contains(fmt::format(":{}:", indexer.get_pid()));
  }
};

/// Returns the text that `windlass journal` prints after the kind column of the first entry of `kind`.
std::string get_journal_reason(indexer_fixture& fixture, std::string_view kind) {
  const auto column = fmt::format("  {}  ", kind);
  for (const auto& line : split_lines(fixture.run_command({"journal"}).out))
    if (const auto offset = line.find(column); offset != std::string::npos) return line.substr(offset + column.size());
  return "";
}

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_thirty_blocks, leadership_fixture)

CAF_TEST(a standby takes over from a killed leader) {
  auto leader = start_indexer();
  CAF_REQUIRE(wait_for_block());
  const auto standby = start_indexer();
  CAF_REQUIRE(standby.wait_for_log_event("journal_entry", "wait"));
  produce_blocks(5);
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK(is_leader(leader));
  leader.send_signal(SIGKILL);
  fork_chain(2);
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK(is_leader(standby));
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(a graceful shutdown hands over without waiting for the lease to expire) {
  settings["lease.ttlMs"] = "3600000";
  auto leader = start_indexer();
  CAF_REQUIRE(wait_for_block());
  const auto standby = start_indexer();
  CAF_REQUIRE(standby.wait_for_log_event("journal_entry", "wait"));
  leader.send_signal(SIGTERM);
  produce_blocks(5);
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(leader.wait_for_exit(), 0);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(a leader that resumes after its lease expired commits nothing and becomes a standby) {
  settings["stop.after"] = "60";
  auto leader = start_indexer();
  CAF_REQUIRE(wait_for_block());
  auto standby = start_indexer();
  leader.send_signal(SIGSTOP);
  produce_blocks(10);
  CAF_REQUIRE(wait_for_block());
  leader.send_signal(SIGCONT);
  CAF_REQUIRE(leader.wait_for_log_event("journal_entry", "wait"));
  CAF_CHECK(is_leader(standby));
  produce_blocks(19);
  CAF_CHECK_EQUAL(leader.wait_for_exit(), 0);
  CAF_CHECK_EQUAL(standby.wait_for_exit(), 0);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
  CAF_CHECK(consume_stream().forks.empty());
}

CAF_TEST(killing the indexer at any point causes no gap and no duplicate) {
  produce_blocks(3000);
  settings["lease.ttlMs"] = "100";
  for (std::uint32_t target_block = 100; target_block < 3000; target_block += 400) {
    auto indexer = start_indexer(
        {{"backpressure.highWater", std::to_string(blockchain.get_expected_events(0, target_block).size())},
         {"backpressure.lowWater", "0"}});
    CAF_REQUIRE(wait_until([&] { return get_indexed_block() > target_block - 400 + 300; }));
    indexer.send_signal(SIGKILL);
    indexer.wait_for_exit();
    CAF_CHECK_EQUAL(describe_mismatch(0, get_indexed_block()), "");
  }
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(recover prints each plan and changes nothing) {
  indexer_fixture debug_fixture{{}, {"--enable-debug-command", "yes"}};
  debug_fixture.produce_blocks(10);
  const auto get_plan_name = [&] {
    const auto initial_state = debug_fixture.redis.call({"DEBUG", "DIGEST"}).text;
    const auto output = debug_fixture.run_command({"recover", "--plan"}).out;
    CAF_CHECK_EQUAL(debug_fixture.redis.call({"DEBUG", "DIGEST"}).text, initial_state);
    return output.substr(0, output.find(':'));
  };
  CAF_CHECK_EQUAL(get_plan_name(), "backfill");
  CAF_REQUIRE_EQUAL(debug_fixture.run_indexer().status, 0);
  CAF_CHECK_EQUAL(get_plan_name(), "resume");
  debug_fixture.fork_chain(2);
  CAF_CHECK_EQUAL(get_plan_name(), "find-common-anchor");
  debug_fixture.redis.call({"SET", debug_fixture.keys.lease, "another"});
  CAF_CHECK_EQUAL(get_plan_name(), "wait");
  debug_fixture.redis.call({"DEL", debug_fixture.keys.lease});
  debug_fixture.settings["chain.environmentId"] = "other";
  CAF_CHECK_EQUAL(get_plan_name(), "stop");
  debug_fixture.settings["ship.url"] = fmt::format("ws://127.0.0.1:{}", find_free_port());
  CAF_CHECK_EQUAL(get_plan_name(), "retry-read");
}

CAF_TEST(a wrong chain and a wrong environment and a missing common ancestor have distinct exit statuses) {
  settings["chain.environmentId"] = "spring-test";
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  const auto initial_state = read_events();
  produce_blocks(1);
  const auto check_fatal_error = [&](const setting_map& extra_settings, int expected_status,
                                     const fact_list& expected_facts) {
    const auto run = run_indexer(extra_settings);
    CAF_CHECK_EQUAL(run.status, expected_status);
    CHECK_FACTS(run.err, expected_facts);
    CAF_CHECK(read_events() == initial_state);
  };
  check_fatal_error({{"chain.id", to_hex(compute_sha256("another"))}}, 3,
                    {"ship.url", "chain.id", to_hex(compute_sha256("another"))});
  CAF_CHECK_EQUAL(run_command({"status"}).status, 0);  // The journal of the mistyped chain is not a second index.
  check_fatal_error({{"chain.environmentId", "autumn-test"}}, 4, {"windlass reset"});

  chain recreated{{.seed = 2}};
  recreated.produce_blocks(50);
  simulated_node recreated_node{recreated};
  check_fatal_error({{"ship.url", recreated_node.get_url()}}, 5, {"windlass reset"});
  recreated.id = compute_sha256("another");
  recreated_node.serve_branch(recreated);
  check_fatal_error({{"ship.url", recreated_node.get_url()}}, 3, {"Redis", keys.chain_id_hex, "chain.id"});
}

CAF_TEST(reset requires confirmation and no leader and starts a generation that consumers can follow) {
  {
    auto leader = start_indexer();
    CAF_REQUIRE(wait_for_block());
    CHECK_COMMAND_FAILED(run_command({"reset", "--yes"}), fmt::format(":{}:", leader.get_pid()));
    leader.send_signal(SIGTERM);
    leader.wait_for_exit();
  }
  CHECK_COMMAND_FAILED(run_command({"reset"}), "--yes");
  CHECK_FACTS(run_command({"reset", "--dry-run", "--yes"}).out, "checkpoint", "31");
  CAF_CHECK_EQUAL(get_indexed_block(), 31U);
  CAF_CHECK_EQUAL(run_command({"reset", "--yes"}).status, 0);

  blockchain = chain{{.seed = 2}};
  blockchain.produce_blocks(12);
  const simulated_node recreated{blockchain};
  CAF_REQUIRE_EQUAL(run_indexer({{"ship.url", recreated.get_url()}, {"chain.environmentId", "second"}}).status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
  CAF_CHECK_EQUAL(consume_stream().forks.at(0).cause, "reset");
  CHECK_CONTAINS(run_command({"status", "--json"}).out, R"("generation": 2)");
  CHECK_CONTAINS(run_command({"status", "--json"}).out,
                 fmt::format(R"("eventsPublished": {},)", blockchain.get_expected_events().size() + 1));
  CHECK_FACTS(get_journal_reason(*this, "reset"), "1", "31");
}

CAF_TEST(the journal records reasons and is bounded) {
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  produce_blocks(1);
  CAF_REQUIRE_EQUAL(run_indexer({{"publish.notifications", "false"}}).status, 0);
  const auto journal = run_command({"journal"}).out;
  CHECK_FACTS(get_journal_reason(*this, "generation"), "1");
  CHECK_FACTS(get_journal_reason(*this, "resume"), "31");
  CHECK_CONTAINS(journal, "windlass backfill --config FILE --from 1 --to 31");
  CHECK_CONTAINS(run_command({"journal", "--json", "--limit", "1"}).out, R"("kind":"policy")");

  for (std::size_t i = 0; i < limits::journal_entries + 10; ++i)
    redis::write_journal(redis.get_connection(), keys, "test", {"note", "x"});
  CAF_CHECK_EQUAL(redis::read_journal(redis.get_connection(), keys, 5000).size(), limits::journal_entries);
}

CAF_TEST(a newer storage format or a corrupt checkpoint is rejected) {
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  produce_blocks(1);
  redis.call({"HSET", keys.checkpoint, "format", "3"});
  CHECK_FATAL_ERROR(run_indexer(), "storage-format", keys.checkpoint, "3");
  redis.call({"HSET", keys.checkpoint, "format", "2", "block", "31:invalid"});
  CHECK_FATAL_ERROR(run_indexer(), "storage-format", keys.checkpoint, "block", "windlass reset");
  CAF_CHECK_EQUAL(get_indexed_block(), 31U);
}

CAF_TEST_FIXTURE_SCOPE_END()
