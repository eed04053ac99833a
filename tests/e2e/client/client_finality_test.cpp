// Tests irreversible finality in `tail`, `subscribe` and the library, on streams that a real indexer writes.
#define CAF_SUITE client_finality
#include "tests/e2e/client/cursor_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

CAF_TEST(only final events of the canonical branch are printed in both formats) {
  for (const std::string format : {"json", "msgpack"}) {
    cursor_fixture fixture{format};
    const auto indexer = fixture.start_indexer();
    fixture.produce_forking_blocks(6);
    CAF_REQUIRE_GREATER(fixture.consume_stream().forks.size(), 0U);
    const auto expected = fixture.get_final_events();
    CAF_REQUIRE_LESS(expected.size(), fixture.blockchain.get_expected_events().size());

    CAF_CHECK_EQUAL(summarize_lines(fixture.run_command({"tail", "--no-follow", "--finality", "Irreversible"}).out),
                    expected);
    const string_list subscribe{"subscribe", "--sub-id", "a", "--no-follow", "--finality", "irreversible"};
    auto output = fixture.run_command(subscribe).out;
    CAF_CHECK_EQUAL(summarize_lines(output), expected);
    fixture.produce_forking_blocks(3);
    output += fixture.run_command(subscribe).out;
    CAF_CHECK_EQUAL(summarize_lines(output), fixture.get_final_events());
    CAF_CHECK_EQUAL(
        summarize_lines(fixture.run_command({"tail", "--no-follow", "--finality", "irreversible", "--from", "20"}).out),
        fixture.get_final_events(20));
  }
  CHECK_COMMAND_FAILED(cursor_fixture{}.run_command({"tail", "--finality", "final"}), "--finality", "final");
}

CAF_TEST(a reversible tail longer than highWater does not pause the indexer) {
  for (const std::string format : {"json", "msgpack"}) {
    cursor_fixture fixture{format, {.finality_lag = 40}};
    fixture.settings.insert({{"backpressure.highWater", "20"}, {"backpressure.lowWater", "10"}});
    const auto subscriber = fixture.start_command({"subscribe", "--sub-id", "a", "--finality", "irreversible"});
    const auto indexer = fixture.start_indexer();
    fixture.produce_forking_blocks(12);
    CAF_CHECK_GREATER(fixture.blockchain.get_expected_events(fixture.blockchain.get_irreversible_block() + 1).size(),
                      40U);
    CAF_CHECK(wait_until([&] { return summarize_lines(subscriber.get_stdout()) == fixture.get_final_events(); }));
  }
}

CAF_TEST(tail keeps the reversible events that another subscription has had trimmed) {
  cursor_fixture fixture;
  fixture.settings["xtrim.intervalMs"] = "10";
  const auto indexer = fixture.start_indexer();
  fixture.produce_forking_blocks(2);
  const auto tail = fixture.start_command({"tail", "--finality", "irreversible", "--from", "oldest"});
  CAF_REQUIRE(wait_until([&] { return summarize_lines(tail.get_stdout()) == fixture.get_final_events(); }));
  const auto subscriber = fixture.start_command({"subscribe", "--sub-id", "head"});
  for (int round = 0; round < 4; ++round) {
    CAF_REQUIRE(wait_until([&] { return fixture.get_stream_length() == 0; }));
    fixture.produce_forking_blocks(1);
  }
  CAF_CHECK(wait_until([&] { return summarize_lines(tail.get_stdout()) == fixture.get_final_events(); }));
}

CAF_TEST(a subscription that starts after trimmed reversible blocks receives their replacements) {
  cursor_fixture fixture;
  fixture.settings["xtrim.intervalMs"] = "10";
  const auto indexer = fixture.start_indexer();
  fixture.produce_forking_blocks(3);
  fixture.run_command({"subscribe", "--sub-id", "head", "--no-follow"});
  CAF_REQUIRE(wait_until([&] { return fixture.get_stream_length() == 0; }));
  const string_list subscribe{"subscribe", "--sub-id", "a",          "--no-follow",
                              "--from",    "latest",   "--finality", "irreversible"};
  CAF_CHECK_EQUAL(fixture.run_command(subscribe).out, "");
  const auto first_replaced_block = fixture.blockchain.get_head().position.num - 5;
  fixture.fork_chain(6);
  fixture.produce_blocks(10);
  CAF_REQUIRE(fixture.wait_for_block());
  CAF_CHECK_EQUAL(summarize_lines(fixture.run_command(subscribe).out), fixture.get_final_events(first_replaced_block));
}

CAF_TEST(an irreversible subscription sees no repeat and no fork when Redis loses writes) {
  cursor_fixture fixture;
  const auto subscriber = fixture.start_command({"subscribe", "--sub-id", "a", "--finality", "irreversible"});
  const auto indexer = fixture.start_indexer();
  const auto advance_chain = [&] {
    fixture.produce_forking_blocks(3);
    return wait_until([&] { return summarize_lines(subscriber.get_stdout()) == fixture.get_final_events(); });
  };
  CAF_REQUIRE(advance_chain());
  fixture.redis.call({"SAVE"});
  CAF_REQUIRE(advance_chain());
  fixture.restart_redis();
  CAF_REQUIRE(advance_chain());
  fixture.redis.call({"FLUSHALL"});
  CAF_CHECK(advance_chain());
}

CAF_TEST(an existing subscription continues at its position with either finality) {
  cursor_fixture fixture;
  fixture.settings["xtrim.intervalMs"] = "10";
  const auto indexer = fixture.start_indexer();
  const auto drain = [&](const char* mode) {
    const auto result = fixture.run_command({"subscribe", "--sub-id", "a", "--no-follow", "--finality", mode});
    CAF_CHECK_EQUAL(result.status, 0);
    return result.out;
  };
  std::string output;
  for (const auto* const mode : {"head", "irreversible", "head", "irreversible"}) {
    fixture.produce_blocks(15);
    CAF_REQUIRE(fixture.wait_for_block());
    output += drain(mode);
  }
  CAF_CHECK_EQUAL(summarize_lines(output), fixture.get_final_events());

  // The reversible events that the subscription has received are then orphaned.
  CAF_CHECK(!drain("head").empty());
  fixture.fork_chain(7);
  fixture.produce_blocks(15);
  CAF_REQUIRE(fixture.wait_for_block());
  CHECK_COMMAND_FAILED(fixture.run_command({"subscribe", "--sub-id", "a", "--no-follow", "--finality", "irreversible"}),
                       "head");
}

CAF_TEST(an irreversible subscription can be reset and has dead letters) {
  cursor_fixture fixture;
  const auto indexer = fixture.start_indexer();
  fixture.produce_forking_blocks(4);
  const auto expected = fixture.get_final_events();
  auto options = make_drain_options("a");
  options.finality = client::finality::irreversible;
  options.log = [](std::string_view) {};
  string_list handled;
  const auto drain = [&](std::string_view failing_event) {
    handled.clear();
    client::consumer{fixture.get_source(), options}.run([&](const client::event& event) {
      const auto text = summarize_event(event.json).text;
      if (text == failing_event) throw std::runtime_error{"no"};
      CAF_CHECK(event.replayed || event.block_num <= event.irreversible_block);
      handled.push_back(text);
    });
  };
  drain(expected.at(5));
  CAF_CHECK_EQUAL(handled.size(), expected.size() - 1);
  CAF_CHECK_EQUAL(fixture.run_command({"replay-dead-letter", "--sub-id", "a", "--all"}).status, 0);
  drain("");
  CAF_CHECK_EQUAL(handled, string_list{expected.at(5)});

  CAF_CHECK_EQUAL(fixture.run_command({"reset-subscription", "--sub-id", "a", "--to-block", "10"}).status, 0);
  drain("");
  CAF_CHECK_EQUAL(handled, fixture.get_final_events(10));
  CAF_CHECK_EQUAL(fixture.redis.call({"HLEN", fixture.keys.holds}).number, 1);
  CAF_CHECK_EQUAL(fixture.run_command({"delete-subscription", "--sub-id", "a"}).status, 0);
  CAF_CHECK_EQUAL(fixture.redis.call({"HLEN", fixture.keys.holds}).number, 0);
}

CAF_TEST(an index of storage format 1 has finality without an indexer) {
  for (const std::string format : {"json", "msgpack"}) {
    indexer_fixture fixture;
    fixture.redis.kill();
    std::filesystem::copy_file(get_source_path("tests/fixtures/format-1-" + format + ".rdb"),
                               fixture.redis.get_path("dump.rdb"), std::filesystem::copy_options::overwrite_existing);
    fixture.redis.start();
    const redis::key_set keys{"", redis::find_indexed_chains(fixture.redis.get_connection(), "").at(0)};
    const auto irreversible_block = std::stoul(fixture.redis.call({"HGET", keys.checkpoint, "irreversible"}).text);
    auto expected = split_lines(fixture.run_command({"tail", "--no-follow"}).out);
    std::erase_if(expected, [&](const auto& json) { return summarize_event(json).block_num > irreversible_block; });
    CAF_CHECK_GREATER(expected.size(), 100U);
    CAF_CHECK(split_lines(fixture.run_command({"tail", "--no-follow", "--finality", "irreversible"}).out) == expected);
  }
}

CAF_TEST(the forks of parser2 orphan its entries once windlass has adopted the stream) {
  cursor_fixture fixture;
  fixture.settings["stream.numberFormat"] = "typed";
  const auto publish_as_parser2 = [&](std::uint32_t block_num, const digest& block_id) {
    fixture.redis.call(
        {"XADD", fixture.keys.stream, "*", "data",
         fmt::format(
             R"({{"kind":"action","chain_id":"{0}","block_num":{1},"block_id":"{2}","data":{{}},"event_id":"{0}:a:{1}:{2:.16}:1"}})",
             fixture.keys.chain_id_hex, block_num, to_hex(block_id))});
  };
  fixture.produce_blocks(3);
  publish_as_parser2(2, fixture.blockchain.get_block(2)->position.id);
  publish_as_parser2(3, fixture.blockchain.get_block(3)->position.id);
  fixture.fork_chain(2);
  const auto head_id = fixture.blockchain.get_block(3)->position.id;
  fixture.redis.call(
      {"XADD", fixture.keys.stream, "*", "data",
       fmt::format(R"({{"kind":"fork","forked_from_block":4,"new_head_block_id":"{}","event_id":"c:f"}})",
                   to_hex(head_id))});
  publish_as_parser2(3, head_id);
  fixture.redis.call({"HSET", fixture.keys.sync, "block_num", "3", "block_id", to_hex(head_id)});
  const string_list tail{"tail", "--no-follow", "--finality", "irreversible"};
  CHECK_COMMAND_FAILED(fixture.run_command(tail), "parser2");

  fixture.produce_blocks(15);
  CAF_REQUIRE_EQUAL(fixture.run_indexer({{"chain.url", fixture.node.get_api_url()}}).status, 0);
  const auto events = split_lines(fixture.run_command(tail).out);
  CAF_REQUIRE_EQUAL(events.size(), 2 + fixture.get_final_events(4).size());
  CAF_CHECK_EQUAL(get_value_at_pointer(events[1], "/block_id"), to_hex(head_id));
  const auto fork = split_lines(fixture.run_command({"tail", "--no-follow", "--with-cursors"}).out).at(2);
  CAF_CHECK_EQUAL(get_value_at_pointer(fork, "/forked_from_block"), "2");
}
