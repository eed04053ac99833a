// Data stored by release 0.1.0 (format 1) loads completely and indexing resumes. The dumps contain blocks 1 to 60 of
// the `features` capture, a backfill, scanned ABIs, three subscriptions and dead letters.
#define CAF_SUITE storage_format
#include "runtime/base/text.hpp"
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

const std::string capture_path = get_source_path("tests/fixtures/features.ship.gz");

/// Returns the events in the JSON `lines` that remain after applying every fork event.
std::vector<std::string> apply_forks(std::string_view lines) {
  std::vector<std::string> events;
  for (auto& line : split_lines(lines)) {
    const auto summary = summarize_event(line);
    while (summary.is_fork && !events.empty() && summarize_event(events.back()).block_num > summary.block_num)
      events.pop_back();
    if (!summary.is_fork) events.push_back(std::move(line));
  }
  return events;
}

struct dump_fixture : indexer_fixture {
  dump_fixture() {
    keys = {"", capture.chain.chain_id.value()};
    settings["ship.url"] = fmt::format("ws://127.0.0.1:{}", server.get_port());
    settings["stop.after"] = std::to_string(capture.chain.get_head().position.num);
    settings["xtrim.enabled"] = "false";
  }

  void load_dump(const std::string& stream_format) {
    redis.kill();
    std::filesystem::copy_file(get_source_path("tests/fixtures/format-1-" + stream_format + ".rdb"),
                               redis.get_path("dump.rdb"), std::filesystem::copy_options::overwrite_existing);
    redis.start();
    settings["stream.format"] = stream_format;
    CAF_REQUIRE_EQUAL(redis.call({"HGET", keys.checkpoint, "format"}).text, "1");
  }

  std::vector<std::string> decode_blocks(const char* number_format, std::uint32_t first_block = 0,
                                         std::uint32_t last_block = UINT32_MAX) {
    auto events = split_lines(run_command({"decode", capture_path}, {{"stream.numberFormat", number_format}}).out);
    std::erase_if(events, [&](const std::string& event) {
      const auto block_num = summarize_event(event).block_num;
      return block_num < first_block || block_num > last_block;
    });
    return events;
  }

  replay::replay_content capture = replay::replay_content::load_capture(capture_path, true);
  replay::replay_server server{{"127.0.0.1", 0}, capture};
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_the_features_capture, dump_fixture)

CAF_TEST(an index of format 1 resumes with its original number format) {
  const auto expected = decode_blocks("wharfkit");
  CAF_REQUIRE(expected != decode_blocks("typed"));
  for (const auto* stream_format : {"json", "msgpack"}) {
    load_dump(stream_format);
    CHECK_CONTAINS(run_command({"status", "--json"}).out, R"("indexedBlock": 60)");
    CHECK_COMMAND_FAILED(run_command({"start"}, {{"stream.numberFormat", "typed"}}), "stream.numberFormat: wharfkit");
    CAF_REQUIRE_EQUAL(run_command({"start"}).status, 0);
    CAF_CHECK_EQUAL(redis.call({"HGET", keys.checkpoint, "format"}).text, "2");
    CAF_CHECK(apply_forks(run_command({"tail", "--no-follow"}).out) == expected);
    CAF_CHECK(apply_forks(run_command({"subscribe", "--sub-id", "pending", "--no-follow"}).out) == expected);
    CAF_CHECK(split_lines(run_command({"tail", "--job", "past", "--no-follow"}).out) ==
              decode_blocks("wharfkit", 30, 40));
    CHECK_CONTAINS(run_command({"list-dead-letters", "--sub-id", "failing", "--json"}).out, "setabi");
  }
}

CAF_TEST(a backfill and a new generation inherit the number format unless it is set) {
  load_dump("json");
  CAF_REQUIRE_EQUAL(run_command({"backfill", "--from", "1", "--to", "60", "--job", "same"}).status, 0);
  CAF_CHECK(split_lines(run_command({"tail", "--job", "same", "--no-follow"}).out) == decode_blocks("wharfkit", 1, 60));
  for (const auto* number_format : {"", "typed"}) {
    CAF_REQUIRE_EQUAL(run_command({"reset", "--yes"}).status, 0);
    CAF_REQUIRE_EQUAL(run_command({"start"}, {{"stream.numberFormat", number_format}}).status, 0);
    CAF_CHECK(apply_forks(run_command({"tail", "--no-follow"}).out) ==
              decode_blocks(*number_format == '\0' ? "wharfkit" : "typed"));
  }
}

CAF_TEST(a new index uses the typed number format) {
  CAF_REQUIRE_EQUAL(run_command({"start"}).status, 0);
  CAF_CHECK(read_events() == decode_blocks("typed"));
}

CAF_TEST_FIXTURE_SCOPE_END()

CAF_TEST_FIXTURE_SCOPE(with_a_generated_chain, indexer_fixture)

CAF_TEST(a checkpoint of format 2 opens without the finality fields and gains them) {
  const auto get_field = [&](const char* field_name) { return redis.call({"HGET", keys.checkpoint, field_name}).text; };
  const auto check_fields = [&] {
    const auto irreversible = parse_number<std::uint32_t>(get_field("irreversible")).value();
    CAF_CHECK_LESS(irreversible, get_indexed_block());
    CAF_CHECK_EQUAL(get_field("final_events"), std::to_string(blockchain.get_expected_events(0, irreversible).size()));
    CAF_CHECK_EQUAL(get_field("stop_block"), std::to_string(get_indexed_block()));
  };
  produce_blocks(30);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  check_fields();
  redis.call({"HDEL", keys.checkpoint, "final_events", "stop_block"});
  produce_blocks(30);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  check_fields();
}

CAF_TEST(a full fork list evicts only forks whose entries have been trimmed) {
  produce_blocks(30);
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  CAF_CHECK_EQUAL(redis.call({"HGET", keys.checkpoint, "stop_block"}).text, "0");
  std::vector<std::string> command{"ZADD", keys.forks};
  for (std::size_t i = 1; i <= limits::reversible_blocks; ++i)
    command.insert(command.end(), {std::to_string(1000 + i), fmt::format("{}-0", i)});
  redis.get_connection().call(command);
  const auto add_fork = [&] {
    fork_chain(2);
    CAF_REQUIRE(wait_for_block());
    return static_cast<std::size_t>(redis.call({"ZCARD", keys.forks}).number);
  };
  CAF_CHECK_EQUAL(add_fork(), limits::reversible_blocks + 1);  // The new fork has the lowest score.
  for (const auto* id : {"1-0", "2-0", "3-0"}) redis.call({"ZADD", keys.forks, "1", id});
  CAF_CHECK_EQUAL(add_fork(), limits::reversible_blocks);
  CAF_CHECK_EQUAL(redis.call({"ZRANGE", keys.forks, "0", "0"})[0].text, "3-0");
  CAF_CHECK_EQUAL(redis.call({"ZCOUNT", keys.forks, "2", "1000"}).number, 2);
}

CAF_TEST_FIXTURE_SCOPE_END()
