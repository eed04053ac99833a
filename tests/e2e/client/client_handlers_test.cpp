// Tests when `subscribe` acknowledges events for handler programs, long-running handlers and standard output.
#define CAF_SUITE client_handlers
#include "runtime/base/limits.hpp"
#include "tests/e2e/client/client_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

/// The script's `$0` is the fixture's scratch directory.
string_list make_handler_command(const client_fixture& fixture, const std::string& script, const string_list& flags) {
  string_list arguments{"subscribe", "--sub-id", "a", "--retry-pause-ms", "1"};
  arguments.append_range(flags);
  arguments.append_range(string_list{"--", "sh", "-c", script, fixture.files.get_path()});
  return fixture.make_command_line(arguments);
}

/// Runs `body` for each event, with the event id in `$id`. The file `calls` records each id, and `start` for each new
/// process.
run_result run_long_running_handler(const client_fixture& fixture, const std::string& body, string_list flags = {}) {
  flags.append_range(string_list{"--no-follow", "--long-running"});
  const std::string prologue = R"(cd "$0"; echo start >> calls
while read -r line; do id=$(printf '%s\n' "$line" | tail -c 6 | cut -d '"' -f 2); echo "$id" >> calls; )";
  return run_process(make_handler_command(fixture, prologue + body + "; done", flags));
}

string_list read_calls(const client_fixture& fixture) {
  return split_lines(read_file(fixture.files.get_path("calls")));
}

/// Runs `subscribe` as `"$@"` in a shell script, whose `$0` is the file `events`.
run_result run_in_shell(const client_fixture& fixture, const std::string& script, const string_list& flags = {}) {
  auto command = fixture.make_command_line({"subscribe", "--sub-id", "a", "--no-follow"});
  command.append_range(flags);
  command.insert(command.begin(), {"bash", "-o", "pipefail", "-c", script, fixture.files.get_path("events")});
  return run_process(command);
}

constexpr std::string_view fail_five_times_script =
    R"(echo >> "$0/calls"; [ $(wc -l < "$0/calls") -gt 5 ] || exit {}; cat)";

}  // namespace

CAF_TEST(a fork is retried without limit before the next event is delivered) {
  client_fixture fixture;
  fixture.add_fork(1);
  fixture.add_actions({"last"}, 2);
  const process subscriber{make_handler_command(fixture, fmt::format(fail_five_times_script, 1), {})};
  CAF_REQUIRE(subscriber.wait_for_output("last"));
  CAF_CHECK_EQUAL(parse_event_ids(subscriber.get_stdout()), (string_list{"fork", "last"}));
  CAF_CHECK_EQUAL(count_log_events(subscriber.get_stderr(), "handler_failed"), 5U);
  CAF_CHECK_EQUAL(fixture.get_stream_length(fixture.keys.get_dead_letters_key("a")), 0);
}

CAF_TEST(without follow a failing fork ends the run and stays pending) {
  client_fixture fixture;
  fixture.add_fork(1);
  fixture.add_actions({"e1"}, 2);
  const auto result = run_process(make_handler_command(fixture, "exit 1", {"--no-follow"}));
  CAF_CHECK_EQUAL(result.status, 1);
  CHECK_FACTS(split_lines(result.err).back(), "fork", "3");
  CAF_CHECK_EQUAL(
      fixture.redis.call({"EXISTS", fixture.keys.get_dead_letters_key("a"), fixture.keys.get_failures_key("a")}).number,
      0);
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), (string_list{"fork", "e1"}));
}

CAF_TEST(exit status 75 retries without limit) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 2));
  const auto result =
      run_process(make_handler_command(fixture, fmt::format(fail_five_times_script, 75), {"--no-follow"}));
  CAF_CHECK_EQUAL(result.status, 0);
  CAF_CHECK_EQUAL(parse_event_ids(result.out), make_event_ids(1, 2));
}

CAF_TEST(a long running handler acknowledges or fails or retries each event) {
  client_fixture fixture;
  fixture.add_entry(
      make_action_event("e1", 1, fmt::format(R"(,"memo":"{:x<100000}")", "")));  // Exceeds the pipe's capacity.
  fixture.add_actions(make_event_ids(2, 4));
  const auto result = run_long_running_handler(fixture, R"(case $id in
    e2) echo "fail $id no such user";;
    e3) if [ $(grep -c e3 calls) -le 2 ]; then echo "retry $id"; else echo "ack $id"; fi;;
    *) echo "ack $id";; esac)",
                                               {"--max-attempts", "2"});
  CHECK_COMMAND_FAILED(result, "list-dead-letters");
  CHECK_FACTS(split_lines(result.err).back(), "1");
  CAF_CHECK_EQUAL(count_log_events(result.err, "dead_letter_stored"), 1U);
  CAF_CHECK_EQUAL(read_calls(fixture), (string_list{"start", "e1", "e2", "e2", "e3", "e3", "e3", "e4"}));
  CHECK_FACTS(fixture.run_command({"list-dead-letters", "--sub-id", "a"}).out, "fail", "no such user");
  CAF_CHECK_EQUAL(fixture.get_pending_count("a"), 0);
}

CAF_TEST(a long running handler that exits between events is restarted without failing an event) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 3));
  CAF_CHECK_EQUAL(run_long_running_handler(fixture, R"(echo "ack $id"; exit)", {"--max-attempts", "1"}).status, 0);
  CAF_CHECK_EQUAL(read_calls(fixture), (string_list{"start", "e1", "start", "e2", "start", "e3"}));
}

CAF_TEST(an event fails if a long running handler exits or times out without a reply) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 2));
  run_long_running_handler(fixture, "[ $id = e1 ] && exit; sleep 600",
                           {"--max-attempts", "1", "--handler-timeout-ms", "1000"});
  const auto dead_letters = fixture.run_command({"list-dead-letters", "--sub-id", "a", "--json"}).out;
  CHECK_FACTS(get_value_at_pointer(dead_letters, "/0/lastError"), "exit", "reply");
  CHECK_FACTS(get_value_at_pointer(dead_letters, "/1/lastError"), "1000");
}

CAF_TEST(a duplicate reply does not acknowledge the next event) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 2));
  CHECK_COMMAND_FAILED(run_long_running_handler(fixture, R"(echo "ack $id"; echo "ack $id")"), "ack e1", "e2");
  CAF_CHECK_EQUAL(fixture.drain_subscription("a"), string_list{"e2"});
}

CAF_TEST(a pipe as standard output requires ack on write) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 3));
  CHECK_COMMAND_FAILED(run_in_shell(fixture, R"("$@" | cat)"), "--ack-on-write");
  CAF_CHECK_EQUAL(parse_event_ids(run_in_shell(fixture, R"("$@" | cat)", {"--ack-on-write"}).out),
                  make_event_ids(1, 3));
}

CAF_TEST(a partial line in the output file is replaced by the whole event) {
  client_fixture fixture;
  fixture.add_actions(make_event_ids(1, 100));
  CHECK_COMMAND_FAILED(run_in_shell(fixture, R"(trap '' XFSZ; ulimit -f 1; "$@" >> "$0")"), "File too large");
  CAF_REQUIRE(!read_file(fixture.files.get_path("events")).ends_with('\n'));
  CAF_CHECK_EQUAL(run_in_shell(fixture, R"("$@" >> "$0")").status, 0);
  const auto lines = split_lines(read_file(fixture.files.get_path("events")));
  string_list ids = parse_event_ids(read_file(fixture.files.get_path("events")));
  for (std::size_t i = 0; i < lines.size(); ++i) CAF_CHECK_EQUAL(lines[i], make_action_event(ids[i]));
  for (const auto& id : make_event_ids(1, 100)) CAF_CHECK(std::ranges::contains(ids, id));

  fixture.files.write_file("events", "a note");
  fixture.add_actions({"last"});
  run_in_shell(fixture, R"("$@" >> "$0")");
  CAF_CHECK_EQUAL(split_lines(read_file(fixture.files.get_path("events"))),
                  (string_list{"a note", make_action_event("last")}));
}

CAF_TEST(memory does not grow with the number of large events) {
  client_fixture fixture;
  constexpr int small_count = 1100;  // Enough for pages to reach their maximum entry count.
  constexpr int large_count = 400;
  const auto memo = fmt::format(R"(,"memo":"{:x<300000}")", "");
  fixture.add_actions(make_event_ids(1, small_count));
  for (const auto& id : make_event_ids(small_count + 1, small_count + large_count))
    fixture.add_entry(make_action_event(id, 1, memo));
  const auto run_with_memory_check = [&](const string_list& arguments) {
    process command{fixture.make_command_line(arguments)};
    CAF_CHECK_EQUAL(command.wait_for_exit(), 0);
    if (!is_sanitized) CAF_CHECK_LESS(command.get_peak_memory_bytes(), 64 * limits::mib);
    return command.get_stdout();
  };
  const auto expected = make_event_ids(1, small_count + large_count);
  const string_list subscribe_arguments{"subscribe", "--sub-id", "a", "--no-follow", "--ack-on-write"};
  CAF_CHECK(parse_event_ids(run_with_memory_check(subscribe_arguments)) == expected);
  CAF_CHECK(parse_event_ids(run_with_memory_check({"tail", "--no-follow"})) == expected);

  fixture.run_command({"reset-subscription", "--sub-id", "a", "--to-block", "oldest"});
  fail_all_events(fixture, "a");
  const auto table = split_lines(run_with_memory_check({"list-dead-letters", "--sub-id", "a", "--limit", "2000"}));
  CHECK_FACTS(table.at(0), "1500");
  CAF_CHECK_EQUAL(table.size(), 1502U);  // With the summary and the header.
  CHECK_FACTS(run_with_memory_check({"replay-dead-letter", "--sub-id", "a", "--all"}), "1500");
  CAF_CHECK(parse_event_ids(run_with_memory_check(subscribe_arguments)) == expected);
}
