// A Redis that loses writes which a consumer has already read.
#define CAF_SUITE redis_loss
#include "runtime/net/http.hpp"
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/proxy.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

const std::vector<std::string> single_restart_cause{"redis-restart"};

struct consumer_fixture : indexer_fixture {
  consumer_fixture() : indexer_fixture{{}, {"--enable-debug-command", "yes", "--repl-diskless-sync-delay", "0"}} {
    produce_blocks(30);
  }

  std::vector<std::string> get_fork_causes() {
    std::vector<std::string> causes;
    for (const auto& fork_event : consume_stream().forks) causes.push_back(fork_event.cause);
    return causes;
  }

  /// Waits for the head, and reads with a group that is created again whenever Redis has lost it.
  void consume_to_head() {
    CAF_REQUIRE(wait_for_block());
    ignore_errors([&] { redis.call({"XGROUP", "CREATE", keys.stream, "reader", "0", "MKSTREAM"}); });
    consume_new_entries("reader", consumer);
  }

  /// Lets the consumer read a fork, sends `stop_signal` to `indexer` and calls `lose_writes`. Then switches the chain
  /// back to the old branch.
  void lose_fork(process& indexer, int stop_signal, const std::function<void()>& lose_writes) {
    const auto old_branch = blockchain;
    fork_chain(4);
    consume_to_head();
    indexer.send_signal(stop_signal);
    lose_writes();
    blockchain = old_branch;
    produce_blocks(3);
  }

  void restart_redis() {
    redis.kill();
    redis.start();
  }

  void check_consumer() {
    consume_to_head();
    CAF_CHECK_EQUAL(consumer.describe_mismatch(blockchain.get_expected_events()), "");
    CAF_CHECK_EQUAL(describe_mismatch(), "");
  }

  /// Compares only counts, because an index that started at the head decodes its values with guessed ABIs.
  void check_event_count_from(std::uint32_t first_block) {
    consume_to_head();
    CAF_CHECK_EQUAL(consumer.retained_events.size(), blockchain.get_expected_events(first_block).size());
    CAF_CHECK_EQUAL(consumer.forks.back().block_num, first_block - 1);
  }

  consumer_model consumer;
};

/// Hides the fields of INFO that identify a server, as some managed services do.
proxy::forwarding_action hide_server_ids(proxy::direction traffic_direction, std::string_view bytes) {
  for (const std::string_view field : {"run_id:", "master_replid:"})
    if (const auto offset = bytes.find(field);
        traffic_direction == proxy::direction::to_client && offset != std::string_view::npos)
      const_cast<char&>(bytes[offset]) = 'x';
  return {};
}

void replicate_and_promote(redis_server& replica, const redis_server& primary) {
  replica.call({"REPLICAOF", "127.0.0.1", std::to_string(primary.get_port())});
  CAF_REQUIRE(
      wait_until([&] { return replica.get_connection().read_info("replication")["master_link_status"] == "up"; }));
  replica.call({"REPLICAOF", "NO", "ONE"});
}

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_thirty_blocks, consumer_fixture)

CAF_TEST(a restart within the lease that loses nothing causes no fork) {
  const auto indexer = start_indexer({{"lease.ttlMs", "600000"}});
  consume_to_head();
  redis.call({"SAVE"});
  restart_redis();
  produce_blocks(5);
  check_consumer();
  CAF_CHECK(consumer.forks.empty());
}

CAF_TEST(a new process that detects a Redis restart rolls back to the last irreversible block) {
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  const auto irreversible = blockchain.get_irreversible_block();
  redis.call({"SAVE"});
  restart_redis();
  produce_blocks(5);
  CAF_CHECK_EQUAL(count_log_events(run_indexer().out, "journal_entry", "redis-restart"), 1U);
  CAF_CHECK_EQUAL(get_fork_causes(), single_restart_cause);
  CAF_CHECK_EQUAL(consume_stream().forks.at(0).block_num, irreversible);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(entries that are lost within the lease are published again) {
  const auto indexer = start_indexer({{"lease.ttlMs", "600000"}});
  consume_to_head();
  redis.call({"SAVE"});
  produce_blocks(30);
  consume_to_head();
  redis.kill();
  fork_chain(3);
  redis.start();
  check_consumer();
}

CAF_TEST(a fork that is lost together with the indexer is rolled back) {
  auto indexer = start_indexer();
  consume_to_head();
  redis.call({"SAVE"});
  lose_fork(indexer, SIGKILL, [&] { restart_redis(); });
  const auto restarted_indexer = start_indexer();
  check_consumer();
}

CAF_TEST(a former leader that reads its own last commit still detects lost later commits) {
  auto former_leader = start_indexer();
  consume_to_head();
  redis.call({"SAVE"});
  former_leader.send_signal(SIGSTOP);
  auto successor = start_indexer();
  lose_fork(successor, SIGKILL, [&] { restart_redis(); });
  former_leader.send_signal(SIGCONT);
  check_consumer();
}

CAF_TEST(a failback keeps the run id and is detected) {
  auto indexer = start_indexer();
  consume_to_head();
  redis_server replica{{"--repl-diskless-sync-delay", "0"}};
  replicate_and_promote(replica, redis);
  const auto run_id = redis.get_connection().read_info("server")["run_id"];
  lose_fork(indexer, SIGKILL, [&] { replicate_and_promote(redis, replica); });
  CAF_CHECK_EQUAL(redis.get_connection().read_info("server")["run_id"], run_id);
  const auto restarted_indexer = start_indexer();
  check_consumer();
}

CAF_TEST(a replica that connects causes no fork) {
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  redis_server replica;
  replicate_and_promote(replica, redis);
  produce_blocks(5);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK(consume_stream().forks.empty());
}

CAF_TEST(a loss is detected when INFO does not identify the server) {
  const proxy redacting_proxy{redis.get_port(), [] { return hide_server_ids; }};
  settings["redis.url"] = fmt::format("redis://127.0.0.1:{}", redacting_proxy.get_port());
  auto indexer = start_indexer();
  consume_to_head();
  CAF_CHECK_EQUAL(redis.call({"HGET", keys.checkpoint, "redis_run_id"}).text, "");
  redis.call({"SAVE"});
  lose_fork(indexer, SIGKILL, [&] { restart_redis(); });
  const auto restarted_indexer = start_indexer();
  check_consumer();
}

CAF_TEST(a standby detects that the same Redis process has loaded an older dump) {
  auto leader = start_indexer();
  consume_to_head();
  redis.call({"SAVE"});
  const auto standby_port = std::to_string(find_free_port());
  const auto standby = start_indexer({{"health.enabled", "true"}, {"health.port", standby_port}});
  CAF_REQUIRE(standby.wait_for_log_event("journal_entry", "wait"));
  lose_fork(leader, SIGKILL, [&] {
    const auto url = model::parse_url("http://127.0.0.1:" + standby_port, "http");
    CAF_REQUIRE(wait_until([&] {
      return net::send_http_request(url, {"GET", "/status"}, {})
          .body.contains(to_hex(blockchain.get_head().position.id));
    }));
    redis.call({"DEBUG", "RELOAD", "NOSAVE"});
  });
  check_consumer();
}

CAF_TEST(a standby that acquires the lease on an empty Redis starts at the first block) {
  settings["start.from"] = "head";
  settings["chain.url"] = node.get_api_url();
  auto leader = start_indexer();
  consume_to_head();
  const auto standby = start_indexer();
  CAF_REQUIRE(standby.wait_for_log_event("journal_entry", "wait"));
  produce_blocks(10);
  consume_to_head();
  leader.send_signal(SIGKILL);
  redis.call({"FLUSHALL"});
  fork_chain(3);
  produce_blocks(10);
  check_event_count_from(31);
}

CAF_TEST(a standby preempts a new process that started at the head of an empty Redis) {
  settings["start.from"] = "head";
  settings["chain.url"] = node.get_api_url();
  auto original_indexer = start_indexer();
  consume_to_head();
  original_indexer.send_signal(SIGSTOP);
  redis.call({"FLUSHALL"});
  produce_blocks(10);
  const auto new_indexer = start_indexer();
  consume_to_head();
  original_indexer.send_signal(SIGCONT);
  CAF_REQUIRE(original_indexer.wait_for_log_event("journal_entry", "preempt"));
  CAF_REQUIRE(wait_until([&] { return redis.call({"HGET", keys.checkpoint, "rebuilds"}).text == "1"; }));
  produce_blocks(3);
  check_event_count_from(31);
}

CAF_TEST(a deleted stream is published again whether or not the indexer was running) {
  auto indexer = start_indexer();
  consume_to_head();
  produce_blocks(10);
  CAF_REQUIRE(wait_for_block());
  redis.call({"DEL", keys.stream});
  redis.call({"XGROUP", "CREATE", keys.stream, "reader", "0", "MKSTREAM"});
  CAF_REQUIRE(wait_until([&] {
    produce_blocks(1);
    return !consume_stream().forks.empty();
  }));
  check_consumer();

  indexer.send_signal(SIGTERM);
  indexer.wait_for_exit();
  redis.call({"DEL", keys.stream});
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  check_consumer();
}

CAF_TEST(a newer copy that replaces an older one restores what the first rollback removed) {
  settings["xtrim.enabled"] = "false";
  const auto indexer = start_indexer();
  consume_to_head();
  redis.call({"SAVE"});
  std::filesystem::copy_file(redis.get_path("dump.rdb"), files.get_path("older.rdb"));
  produce_blocks(30);
  consume_to_head();
  redis.call({"SAVE"});
  redis.kill();
  std::filesystem::rename(redis.get_path("dump.rdb"), files.get_path("newer.rdb"));
  std::filesystem::rename(files.get_path("older.rdb"), redis.get_path("dump.rdb"));
  redis.start();
  CAF_REQUIRE(wait_for_block());
  const auto page = redis.call({"XREADGROUP", "GROUP", "reader", "primary", "COUNT", "1", "STREAMS", keys.stream, ">"});
  consumer.apply_event(summarize_event(page[0][1][0][1][1].text));
  CAF_REQUIRE_EQUAL(consumer.forks.size(), 1U);

  redis.kill();
  std::filesystem::rename(files.get_path("newer.rdb"), redis.get_path("dump.rdb"));
  redis.start();
  produce_blocks(1);
  check_consumer();
}

CAF_TEST(keys that are restored into the same Redis process are detected by a new indexer) {
  auto indexer = start_indexer();
  consume_to_head();
  std::map<std::string, std::string> backup;
  for (const auto& key : redis.call({"KEYS", "*"}).items)
    if (key.text != keys.lease) backup[key.text] = redis.call({"DUMP", key.text}).text;
  lose_fork(indexer, SIGKILL, [&] {
    redis.call({"FLUSHALL"});
    for (const auto& [key, value] : backup) redis.call({"RESTORE", key, "0", value});
  });
  const auto restarted_indexer = start_indexer();
  check_consumer();
}

CAF_TEST(the group of a stopped consumer is created again before the rebuild) {
  redis.call({"XGROUP", "CREATE", keys.stream, "reader", "0", "MKSTREAM"});
  const auto indexer = start_indexer();
  consume_to_head();
  CAF_REQUIRE(wait_until([&] { return redis.call({"HEXISTS", keys.status, "state"}).number == 1; }));
  // The lease renewal that rewrites this field follows the renewal that read the groups.
  redis.call({"HDEL", keys.status, "state"});
  CAF_REQUIRE(wait_until([&] { return redis.call({"HEXISTS", keys.status, "state"}).number == 1; }));
  redis.call({"FLUSHALL"});
  fork_chain(3);
  CAF_REQUIRE(wait_for_block());
  consume_new_entries("reader", consumer);
  CAF_CHECK_EQUAL(consumer.describe_mismatch(blockchain.get_expected_events()), "");
}

CAF_TEST(reversible blocks from before irreversibleOnly was set are rolled back after a loss) {
  auto indexer = start_indexer();
  consume_to_head();
  redis.call({"SAVE"});
  lose_fork(indexer, SIGKILL, [&] { restart_redis(); });
  const auto last_block = blockchain.get_head().position.num;
  produce_blocks(10);
  CAF_REQUIRE_EQUAL(run_indexer({{"irreversibleOnly", "true"}, {"stop.after", std::to_string(last_block)}}).status, 0);
  consume_new_entries("reader", consumer);
  CAF_CHECK_EQUAL(consumer.describe_mismatch(blockchain.get_expected_events(0, last_block)), "");
}

CAF_TEST(trimming the entire stream is not treated as data loss) {
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  redis.call({"XTRIM", keys.stream, "MAXLEN", "0"});
  produce_blocks(5);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(describe_mismatch(32), "");
  CAF_CHECK(consume_stream().forks.empty());
}

CAF_TEST(a backup from an orphaned branch is recovered through the common ancestor) {
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  redis.call({"SAVE"});
  fork_chain(4);
  produce_blocks(30);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  redis.kill();
  redis.start();
  CHECK_CONTAINS(run_indexer().out, "find-common-anchor");
  CAF_CHECK_EQUAL(get_fork_causes(), single_restart_cause);
  CAF_CHECK_EQUAL(describe_mismatch(), "");
}

CAF_TEST(a Redis that restarts empty is rebuilt from the first indexed block) {
  const auto indexer = start_indexer({{"start.from", "head"}, {"chain.url", node.get_api_url()}});
  CAF_REQUIRE(wait_for_block());
  produce_blocks(10);
  CAF_REQUIRE(wait_for_block());
  redis.kill();
  produce_blocks(10);
  redis.start();
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(get_fork_causes(), single_restart_cause);
  CAF_CHECK_EQUAL(consume_stream().retained_events.size(), blockchain.get_expected_events(31).size());
}

CAF_TEST(with irreversibleOnly a Redis restart causes no fork) {
  const auto indexer = start_indexer({{"irreversibleOnly", "true"}});
  CAF_REQUIRE(wait_for_block(blockchain.get_irreversible_block()));
  redis.call({"SAVE"});
  redis.kill();
  redis.start();
  produce_blocks(5);
  CAF_REQUIRE(wait_for_block(blockchain.get_irreversible_block()));
  CAF_CHECK(get_fork_causes().empty());
  CAF_CHECK_EQUAL(describe_mismatch(0, blockchain.get_irreversible_block()), "");
}

CAF_TEST_FIXTURE_SCOPE_END()
