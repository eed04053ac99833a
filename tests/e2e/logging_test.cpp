// Logging when the output blocks.
#define CAF_SUITE logging
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ranges>

#include "tests/support/cluster_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

/// Logs every published event, and provides a pipe that is already full.
struct logging_fixture : indexer_fixture {
  logging_fixture() {
    settings["logger.liveThresholdBlocks"] = "1000000";
    CAF_REQUIRE_EQUAL(mkfifo(pipe_path.c_str(), 0600), 0);
    pipe_descriptor = open(pipe_path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
    while (write(pipe_descriptor, "\n", 1) == 1) {
    }
  }
  logging_fixture(const logging_fixture&) = delete;
  logging_fixture& operator=(const logging_fixture&) = delete;
  ~logging_fixture() { close(pipe_descriptor); }

  /// `$0` in `redirections` expands to the path of the pipe.
  process start_redirected(const std::string& redirections, const setting_map& extra_settings = {}) {
    return process{{"sh", "-c", R"(exec "$@" )" + redirections, pipe_path, get_program_path("windlass"), "start",
                    "--config", write_config(extra_settings)}};
  }

  void drain_pipe() {
    std::array<char, 65'536> chunk{};
    while (true) {
      const auto bytes_read = read(pipe_descriptor, chunk.data(), chunk.size());
      if (bytes_read <= 0) return;
      log.append(chunk.data(), static_cast<std::size_t>(bytes_read));
    }
  }

  std::vector<std::string> get_stream_ids() {
    std::vector<std::string> ids;
    for (const auto& event : read_events()) ids.push_back(get_json_value(event, "/event_id"));
    return ids;
  }
  static std::vector<std::string> get_logged_ids(std::string_view text) {
    std::vector<std::string> ids;
    for (const auto& message : get_log_messages(text, "event_published")) {
      ids.push_back(message.substr(message.rfind(' ') + 1));
    }
    return ids;
  }

  std::string pipe_path = files.get_path("pipe");
  int pipe_descriptor = -1;
  std::string log;
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_a_full_pipe, logging_fixture)

CAF_TEST(indexing continues and the log reports how many lines it dropped) {
  produce_blocks(3000);
  const auto indexer = start_redirected(R"(>"$0")", {{"logger.progressSeconds", "0"}});
  CAF_REQUIRE(wait_for_block());
  const auto get_lease_expiry = [&] { return redis.call({"PEXPIRETIME", keys.lease}).number; };
  const auto lease_expiry = get_lease_expiry();
  CAF_CHECK(wait_until([&] { return lease_expiry > 0 && get_lease_expiry() > lease_expiry; }));
  const auto stream_ids = get_stream_ids();
  CAF_REQUIRE(wait_until([&] {
    drain_pipe();
    std::size_t dropped_count = 0;
    for (const auto& message : get_log_messages(log, "log_lines_dropped")) dropped_count += std::stoul(message);
    return dropped_count > 0 && dropped_count + count_log_events(log, "event_published") == stream_ids.size();
  }));
  CAF_CHECK(std::ranges::equal(get_logged_ids(log) | std::views::take(4000), stream_ids | std::views::take(4000)));
}

CAF_TEST(the process exits on a signal and reports the number of dropped lines on standard error) {
  produce_blocks(10);
  auto indexer = start_redirected(R"(>"$0")");
  CAF_REQUIRE(wait_for_block());
  indexer.send_signal(SIGTERM);
  CAF_CHECK_EQUAL(indexer.wait_for_exit(), 0);
  CHECK_FACTS(indexer.get_stderr(), "log");
  CAF_CHECK_GREATER(get_numbers(indexer.get_stderr()).at(0), 0.0);
  CAF_CHECK_EQUAL(redis.call({"EXISTS", keys.lease}).number, 0);
}

CAF_TEST(a fatal error exits with its status when both outputs block) {
  produce_blocks(10);
  CAF_CHECK_EQUAL(start_redirected(R"(>"$0" 2>&1)", {{"chain.id", std::string(64, 'a')}}).wait_for_exit(), 3);
}

CAF_TEST(a writable output receives every line in order before the exit) {
  produce_blocks(1000);
  const auto result = run_indexer();
  CAF_CHECK_EQUAL(result.status, 0);
  CAF_CHECK(get_logged_ids(result.out) == get_stream_ids());
  CAF_CHECK_EQUAL(
      count_log_events(split_lines(run_indexer({{"chain.id", std::string(64, 'a')}}).out).back(), "fatal_error"), 1U);
}

CAF_TEST_FIXTURE_SCOPE_END()
