// A fixture with a Redis server and a stream that the test writes, and helpers that run clients against it.
#pragma once

#include <windlass/client.hpp>

#include <atomic>
#include <future>
#include <mutex>
#include <thread>

#include "runtime/redis/keys.hpp"
#include "tests/support/redis_server.hpp"

namespace windlass::test {

using string_list = std::vector<std::string>;

/// The chain id of the `forks` capture.
inline constexpr std::string_view forks_chain_id = "0f742976461cb9db41fcda62bb1f1a8bd97f90a4649d1ebd30f355b760cd8973";

/// Returns an action with the event id `id`. Without `last_in_block` in `extra_fields`, it has parser2's format.
std::string make_action_event(std::string_view id, std::uint32_t block_num = 1, std::string_view extra_fields = "");
/// Returns a fork with the event id `fork`. As `forked_from_block`, windlass writes the block before `new_head`, and
/// parser2 writes the orphaned head.
std::string make_fork_event(std::uint32_t new_head, std::uint32_t forked_from_block);
/// Returns the ids `e<first>` to `e<last>`.
string_list make_event_ids(int first, int last);
/// Returns the event id of each JSON line.
string_list parse_event_ids(std::string_view lines);
/// Returns the value at the JSON `pointer`, read by the client library, or `(none)`. A string is unquoted.
std::string get_value_at_pointer(std::string_view json, std::string_view pointer);

struct client_fixture {
  explicit client_fixture(const std::string& key_prefix = "", const std::string& job = "");

  /// Returns the entry's id.
  std::string add_entry(std::string_view json);
  void add_actions(const string_list& ids, std::uint32_t block_num = 1);
  /// Adds one msgpack entry with `row_count` rows, whose primary keys start at 1.
  void add_msgpack_rows(std::uint32_t block_num, std::uint64_t row_count);
  /// Adds a fork to `last_valid_block` to the stream and to the fork list. Returns the entry's id.
  std::string add_fork(std::uint32_t last_valid_block);
  /// Writes the checkpoint and the sync hash for an index of these blocks.
  void set_indexed_range(std::uint32_t first_block, std::uint32_t last_block);
  /// Trims as the indexer does: removes the entries up to `last_id`, except for `pending_id`.
  void trim_through(const std::string& last_id, const std::string& pending_id = "");
  /// Replays `capture_path` to a real indexer, with `extra_settings` appended to its configuration file.
  void run_indexer(std::string_view capture_path, std::uint32_t last_block, std::string_view extra_settings,
                   string_list indexer_arguments = {"start"});

  /// Returns a windlass command line that uses the configuration of this fixture.
  string_list make_command_line(string_list arguments) const;
  run_result run_command(string_list arguments) const { return run_process(make_command_line(std::move(arguments))); }
  /// Consumes the subscription's remaining events and returns their ids, or the error output if the command fails.
  string_list drain_subscription(const std::string& subscription_id, const string_list& extra_arguments = {}) const;

  client::source get_source() const;
  std::int64_t get_pending_count(const std::string& group);
  std::int64_t get_stream_length(const std::string& stream) { return redis.call({"XLEN", stream}).number; }

  redis_server redis;
  temporary_directory files;
  std::string job;
  redis::key_set keys;
  std::string config_path;
};

/// Returns options that read from the oldest entry to the end of the stream, with a retry delay of 1 ms.
client::options make_drain_options(std::string subscription_id);

/// Makes every unread event a dead letter.
void fail_all_events(const client_fixture& fixture, const std::string& id, const std::string& cause = "no");

/// Blocks a handler inside one event until the test releases it.
class handler_blocker {
 public:
  client::handler make_handler(std::string id) {
    return [this, id = std::move(id)](const client::event& event) {
      if (event.field("/event_id") != id) return;
      const bool is_repeat = has_blocked_.exchange(true);
      if (!is_repeat) released_.get_future().wait_for(test_timeout);
    };
  }
  bool wait_until_blocked() const {
    return wait_until([this] { return has_blocked_.load(); });
  }
  void release() { released_.set_value(); }

 private:
  std::atomic<bool> has_blocked_ = false;
  std::promise<void> released_;
};

/// A consumer on a separate thread that follows the stream and records the event ids that its handler accepted.
class background_consumer {
 public:
  background_consumer(const client_fixture& fixture, client::options options, client::handler handle = {});
  background_consumer(const background_consumer&) = delete;
  background_consumer& operator=(const background_consumer&) = delete;
  ~background_consumer();

  string_list get_handled_ids() const;
  /// Waits until the event `id` is handled, and returns the ids of all handled events.
  string_list wait_for_event(const std::string& id) const;
  /// The library's log has no event ids, so this waits for `facts` in its text.
  bool wait_for_log_facts(const fact_list& facts) const;
  /// Waits for `run` to end, and returns its error message.
  std::string wait_for_error() const;

 private:
  client::options add_log_capture(client::options options);

  mutable std::mutex mutex_;
  string_list handled_ids_;
  std::string log_;
  client::consumer consumer_;
  std::thread thread_;
};

}  // namespace windlass::test
