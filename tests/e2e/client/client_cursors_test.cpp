// Tests cursors in `tail`, `subscribe` and the library, on streams that a real indexer writes.
#define CAF_SUITE client_cursors
#include "tests/e2e/client/cursor_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

string_list read_lines_with_cursors(cursor_fixture& fixture) {
  return split_lines(fixture.run_command({"tail", "--no-follow", "--with-cursors"}).out);
}

run_result resume_after(cursor_fixture& fixture, std::string_view line, const setting_map& extra_settings = {}) {
  return fixture.run_command({"tail", "--no-follow", "--cursor", get_value_at_pointer(line, "/cursor")},
                             extra_settings);
}

consumer_model apply_lines(std::span<const std::string> first_lines, std::string_view later_lines = "") {
  consumer_model consumer;
  for (const auto& line : first_lines) consumer.apply_event(summarize_event(line));
  for (const auto& line : split_lines(later_lines)) consumer.apply_event(summarize_event(line));
  return consumer;
}

/// An application whose state and cursor change together.
struct application {
  /// Returns the code of the error that ended the run.
  std::string drain(const cursor_fixture& fixture, const client::handler& after_commit = {}) {
    auto options = make_drain_options("a");
    options.filters = filters;
    options.log = [](std::string_view) {};
    options.load_cursor = [this] { return cursor; };
    try {
      client::consumer{fixture.get_source(), options}.run([&](const client::event& event) {
        state.apply_event(summarize_event(event.json));
        cursor = event.cursor;
        if (after_commit) after_commit(event);
      });
    } catch (const client::error& failure) {
      return std::string{failure.code};
    }
    return "none";
  }

  std::vector<client::filter> filters;
  consumer_model state;
  std::string cursor;
};

}  // namespace

CAF_TEST(every cursor resumes exactly and also in a rebuilt index of the other format) {
  cursor_fixture fixture{"msgpack"};
  string_list lines;
  {
    const auto indexer = fixture.start_indexer();
    fixture.produce_forking_blocks(3);
    lines = read_lines_with_cursors(fixture);
  }
  for (const bool is_rebuilt : {false, true}) {
    std::size_t rollback_count = 0;
    for (std::size_t i = 0; i < lines.size(); i += is_sanitized ? 5 : 2) {
      const auto result = resume_after(fixture, lines[i]);
      CAF_REQUIRE_EQUAL(result.err, "");
      const auto consumer = apply_lines(std::span{lines}.first(i + 1), result.out);
      CAF_CHECK_EQUAL(consumer.retained_events.size(), fixture.blockchain.get_expected_events().size());
      for (const auto& fork : apply_lines({}, result.out).forks)
        CAF_CHECK_GREATER_OR_EQUAL(fork.block_num, std::stoul(get_value_at_pointer(lines[i], "/irreversible_block")));
      if (!is_rebuilt) CAF_CHECK_EQUAL(consumer.describe_mismatch(fixture.blockchain.get_expected_events()), "");
      rollback_count += result.out.starts_with(R"({"kind":"fork")") ? 1U : 0U;
    }
    CAF_CHECK_GREATER(rollback_count, 0U);
    fixture.redis.call({"FLUSHALL"});
    CAF_REQUIRE_EQUAL(fixture.run_indexer({{"stream.format", "json"}}).status, 0);
  }
}

CAF_TEST(the cursor of a fork event is confirmed after a reset although its replacement block has no events) {
  cursor_fixture fixture;
  fixture.produce_blocks(20);
  {
    const auto indexer = fixture.start_indexer();
    CAF_REQUIRE(fixture.wait_for_block());
    fixture.blockchain.roll_back(2);
    for (int i = 0; i < 3; ++i) fixture.blockchain.add_block({});
    fixture.node.serve_branch(fixture.blockchain);
    CAF_REQUIRE(fixture.wait_for_block());
  }
  const auto lines = read_lines_with_cursors(fixture);
  CAF_REQUIRE(summarize_event(lines.back()).is_fork);
  fixture.redis.call({"DEL", fixture.keys.lease});
  CAF_REQUIRE_EQUAL(fixture.run_command({"reset", "--yes"}).status, 0);
  fixture.produce_blocks(20);
  CAF_REQUIRE_EQUAL(fixture.run_indexer().status, 0);
  CAF_CHECK_EQUAL(summarize_lines(resume_after(fixture, lines.back()).out),
                  fixture.blockchain.get_expected_events(summarize_event(lines.back()).block_num + 1));
}

CAF_TEST(a cursor that cannot be resumed exactly is an error) {
  cursor_fixture fixture;
  fixture.produce_blocks(30);
  CAF_REQUIRE_EQUAL(fixture.run_indexer().status, 0);
  const auto lines = read_lines_with_cursors(fixture);
  const auto& line = lines.at(lines.size() / 2);
  const auto cursor = get_value_at_pointer(line, "/cursor");
  CHECK_COMMAND_FAILED(fixture.run_command({"tail", "--cursor", cursor.substr(0, 64)}), "truncated");
  CHECK_COMMAND_FAILED(resume_after(fixture, line, {{"chain.id", '"' + std::string(64, 'a') + '"'}}), "chain");

  const auto remaining_count = lines.size() - lines.size() / 2;
  fixture.redis.call({"XTRIM", fixture.keys.stream, "MAXLEN", std::to_string(remaining_count)});
  CAF_CHECK_EQUAL(split_lines(resume_after(fixture, line).out).size(), remaining_count - 1);
  fixture.redis.call({"XTRIM", fixture.keys.stream, "MAXLEN", std::to_string(remaining_count - 2)});
  const auto expired = resume_after(fixture, line);
  CHECK_COMMAND_FAILED(expired, "trimmed");
  CAF_CHECK_EQUAL(expired.out, "");

  const auto resume_in_new_index = [&](const setting_map& settings) {
    fixture.redis.call({"FLUSHALL"});
    CAF_REQUIRE_EQUAL(fixture.run_indexer(settings).status, 0);
    return resume_after(fixture, line);
  };
  CHECK_COMMAND_FAILED(resume_in_new_index({{"publish.contracts", "alpha"}}), "filter");
  CHECK_COMMAND_FAILED(resume_in_new_index({{"chain.environmentId", "other"}}), "chain.environmentId");
  CHECK_COMMAND_FAILED(resume_in_new_index({{"start.from", "28"}, {"chain.url", fixture.node.get_api_url()}}), "28");
}

CAF_TEST(a library handler that fails after its commit receives each event once) {
  for (const std::string format : {"json", "msgpack"}) {
    cursor_fixture fixture{format};
    fixture.settings["xtrim.intervalMs"] = "10";
    const auto indexer = fixture.start_indexer();
    application consumer;
    std::size_t event_count = 0;
    const auto fail_after_commit = [&](const client::event&) {
      ++event_count;
      if (event_count % 7 == 0) throw client::error{"crash"};
      if (event_count % 3 == 0) throw std::runtime_error{"the reply was lost"};
    };
    for (int round = 0; round < 4; ++round) {
      fixture.produce_forking_blocks(2);
      // The handler's own `client::error` has no code.
      for (std::string code; code.empty();) code = consumer.drain(fixture, fail_after_commit);
      CAF_CHECK_EQUAL(consumer.state.describe_mismatch(fixture.blockchain.get_expected_events()), "");
      // The next fork orphans a cursor whose entry no longer exists.
      CAF_REQUIRE(wait_until([&] { return fixture.get_stream_length() == 0; }));
      fixture.fork_chain(3);
    }
  }
}

CAF_TEST(a stored cursor stays valid when the entries that its filters skipped are trimmed) {
  cursor_fixture fixture;
  fixture.settings["xtrim.intervalMs"] = "10";
  const auto indexer = fixture.start_indexer();
  application consumer{.filters = {{.kind = client::event_kind::native_delta, .table = "account"}}};
  fixture.produce_blocks(1);
  CAF_REQUIRE(fixture.wait_for_block());
  CAF_CHECK_EQUAL(consumer.drain(fixture), "none");
  CAF_REQUIRE(!consumer.cursor.empty());
  for (int round = 0; round < 2; ++round) {
    do fixture.produce_blocks(1);
    while (fixture.blockchain.get_expected_events().back().starts_with("n:") ||
           fixture.blockchain.get_expected_events(fixture.blockchain.get_head().position.num).empty());
    CAF_REQUIRE(fixture.wait_for_block());
    CAF_CHECK_EQUAL(consumer.drain(fixture), "none");
    CAF_REQUIRE(wait_until([&] { return fixture.get_stream_length() == 0; }));
  }
  consumer.filters.clear();
  CAF_CHECK_EQUAL(consumer.drain(fixture), "cursor-expired");
  consumer.cursor.clear();
  CAF_CHECK_EQUAL(consumer.drain(fixture), "none");
}

CAF_TEST(an output file has each event once although the subscriber and Redis crash) {
  cursor_fixture fixture{"json", {.finality_lag = 20}};
  fixture.settings.insert({{"backpressure.highWater", "20"}, {"backpressure.lowWater", "10"}});
  const auto path = fixture.files.write_file("events", "");
  const auto start_subscriber = [&] {
    fixture.redis.call({"DEL", fixture.keys.get_lock_key("a")});
    return std::make_unique<process>(string_list{"sh", "-c", R"(exec "$@" >> "$0")", path, get_program_path("windlass"),
                                                 "subscribe", "--config", fixture.write_config(), "--sub-id", "a",
                                                 "--with-cursors"});
  };
  constexpr std::string_view other_lines = "{\"level\":40,\"msg\":\"a log line\"}\r\n\n# a comment\n";
  const auto advance_chain = [&] {
    fixture.produce_blocks(15);
    return wait_until([&] {
      auto text = read_file(path);
      if (const auto offset = text.find(other_lines); offset != std::string::npos)
        text.erase(offset, other_lines.size());
      return summarize_lines(text) == fixture.blockchain.get_expected_events();
    });
  };
  auto subscriber = start_subscriber();
  const auto indexer = fixture.start_indexer();
  CAF_REQUIRE(advance_chain());
  fixture.redis.call({"SAVE"});
  CAF_REQUIRE(advance_chain());
  // The blocks that are published again include more than highWater events that the subscriber cannot confirm yet.
  fixture.restart_redis();
  CAF_REQUIRE(advance_chain());
  fixture.redis.call({"FLUSHALL"});
  CAF_REQUIRE(advance_chain());
  subscriber.reset();
  fixture.files.write_file("events", read_file(path).append(other_lines));
  fixture.restart_redis();
  subscriber = start_subscriber();
  CAF_CHECK(advance_chain());
}

CAF_TEST(a handler program that is killed after storing an event does not receive it again) {
  // Stores each line, and exits before it can reply to every fifth one.
  const std::string handle_line = R"sh(case $line in
    '{"kind":"resume"}') echo "resume $(tail -n 1 "$0" | sed 's/.*"cursor":"//; s/"}//')" ;;
    *) printf '%s\n' "$line" >> "$0"; [ $(($(wc -l < "$0") % 5)) != 0 ] || kill -9 $$
       echo "ack $(printf '%s\n' "$line" | sed 's/.*"event_id":"//; s/".*//')" ;;
  esac)sh";
  cursor_fixture fixture;
  const auto indexer = fixture.start_indexer();
  fixture.produce_forking_blocks(1);
  for (const bool is_long_running : {false, true}) {
    const auto path = fixture.files.write_file("events", "");
    string_list command{"subscribe",   "--sub-id",       is_long_running ? "a" : "b", "--from", "oldest",
                        "--no-follow", "--with-cursors", "--retry-pause-ms",          "1"};
    if (is_long_running) command.emplace_back("--long-running");
    command.append_range(string_list{"--", "sh", "-c", "while read -r line; do " + handle_line + "; done", path});
    CAF_CHECK_EQUAL(fixture.start_command(command).wait_for_exit(), 0);
    CAF_CHECK_EQUAL(summarize_lines(read_file(path)),
                    summarize_lines(fixture.run_command({"tail", "--no-follow"}).out));
  }
  auto unaware = fixture.start_command({"subscribe", "--sub-id", "c", "--with-cursors", "--", "cat"});
  CAF_CHECK_EQUAL(unaware.wait_for_exit(), 1);
  CHECK_FACTS(unaware.get_stderr(), "resume");
}
