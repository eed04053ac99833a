// Trimming around pending and kept entries, and the record of the last trimmed entry.
#define CAF_SUITE trimming
#include "runtime/pipeline/backpressure_controller.hpp"
#include "runtime/redis/backlog.hpp"
#include "runtime/redis/entries.hpp"
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

using id_list = std::vector<std::string>;

struct trimming_fixture : indexer_fixture {
  void create_group(const char* group) { redis.call({"XGROUP", "CREATE", keys.stream, group, "0", "MKSTREAM"}); }

  /// Adds the entries with ids `first`-0 to `last`-0, each with 10 bytes of data.
  void add_entries(std::size_t first, std::size_t last) {
    for (auto number = first; number <= last; ++number)
      redis.get_connection().send({"XADD", keys.stream, std::to_string(number), "data", "0123456789"});
    redis.get_connection().discard_replies(last + 1 - first, 0);
  }

  /// Reads up to `count` new entries, and acknowledges those for which `should_stay_pending` returns false.
  std::size_t read_entries(const char* group, std::size_t count,
                           const std::function<bool(const redis::reply&)>& should_stay_pending) {
    const auto page = redis.call(
        {"XREADGROUP", "GROUP", group, "primary", "COUNT", std::to_string(count), "STREAMS", keys.stream, ">"});
    if (page.is_nil()) return 0;
    id_list command{"XACK", keys.stream, group, "0-0"};
    for (const auto& entry : page[0][1].items)
      if (!should_stay_pending(entry)) command.push_back(entry[0].text);
    redis.get_connection().call(command);
    return page[0][1].items.size();
  }

  void read_leaving_pending(const char* group, std::size_t count, const id_list& pending_ids) {
    read_entries(group, count, [&](const auto& entry) { return std::ranges::contains(pending_ids, entry[0].text); });
  }

  id_list get_entry_ids() {
    id_list ids;
    for (const auto& entry : redis.call({"XRANGE", keys.stream, "-", "+"}).items) ids.push_back(entry[0].text);
    return ids;
  }

  model::backlog trim_stream() {
    return monitor.poll_backlog(redis.get_connection(), {.trim = true, .keep_event_count = keep_event_count});
  }
  bool trim_until_length(std::size_t length) {
    return wait_until([&] { return trim_stream().event_count == length; });
  }
  std::string get_trim_boundary() { return redis.call({"GET", keys.trimmed}).text; }
  std::string get_trim_record() { return redis.call({"GET", keys.last_trimmed}).text; }
  std::string get_lag() {
    const auto lag = redis.call({"XINFO", "GROUPS", keys.stream})[0].get_field("lag");
    return lag.is_nil() ? "null" : std::to_string(lag.number);
  }

  redis::backlog_monitor monitor{keys};
  std::optional<std::uint64_t> keep_event_count;
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_redis, trimming_fixture)

CAF_TEST(trimming retains only unread entries and the pending entries of any group) {
  create_group("first");
  create_group("second");
  add_entries(1, 5000);
  read_leaving_pending("first", 5000, {"3-0", "4000-0"});
  read_leaving_pending("second", 4998, {"2500-0", "4000-0"});
  CAF_REQUIRE(trim_until_length(5));
  CAF_CHECK_EQUAL(get_entry_ids(), (id_list{"3-0", "2500-0", "4000-0", "4999-0", "5000-0"}));
  CAF_CHECK_EQUAL(get_trim_boundary(), "4998-1");
  const auto backlog = redis::poll_backlog_once(redis.get_connection(), keys, {});
  CAF_CHECK_EQUAL(backlog.retained_event_count, 3U);
  CAF_CHECK_EQUAL(backlog.retained_bytes, 30U);
  CAF_CHECK_EQUAL(backlog.slowest_group + ' ' + backlog.oldest_needed_entry_id, "second 4999-0");

  redis.call({"XACK", keys.stream, "second", "2500-0"});
  CAF_REQUIRE(trim_until_length(4));
  redis.call({"XACK", keys.stream, "first", "3-0", "4000-0"});
  redis.call({"XACK", keys.stream, "second", "4000-0"});
  CAF_CHECK_EQUAL(trim_stream().retained_event_count, 0U);
  CAF_CHECK_EQUAL(get_entry_ids(), (id_list{"4999-0", "5000-0"}));
  CAF_CHECK_EQUAL(get_trim_boundary(), "4998-1");
}

CAF_TEST(pending ids of deleted entries do not hide a pending entry) {
  create_group("reader");
  add_entries(1, 200);
  read_entries("reader", 200, [](const auto& entry) { return entry[0].text != "150-0"; });
  for (int number = 2; number < 140; ++number) redis.call({"XDEL", keys.stream, std::to_string(number)});
  CAF_REQUIRE(wait_until([&] { return trim_stream().trimmed_entry_count > 0; }));
  CAF_CHECK_EQUAL(get_stream_length(), 61U);
}

CAF_TEST(a page in flight is trimmed by XTRIM alone) {
  create_group("reader");
  add_entries(1, 100);
  read_leaving_pending("reader", 10, {"8-0", "9-0", "10-0"});
  CAF_CHECK_EQUAL(get_trim_boundary(), "");
  CAF_CHECK_EQUAL(trim_stream().trimmed_entry_count, 7U);
  CAF_CHECK_EQUAL(get_trim_boundary(), "8-0");
  auto statistics = redis.get_connection().read_info("commandstats");
  CAF_CHECK(statistics["cmdstat_eval"].starts_with("calls=1,"));
  CAF_CHECK(!statistics.contains("cmdstat_xdel"));
}

CAF_TEST(the boundary is recorded when Redis is out of memory) {
  create_group("reader");
  add_entries(1, 100);
  read_leaving_pending("reader", 50, {"8-0"});
  redis.call({"CONFIG", "SET", "maxmemory", "1"});
  trim_stream();
  CAF_CHECK_EQUAL(get_trim_boundary(), "8-0");
  CAF_CHECK_EQUAL(get_trim_record(), "7-0 - 7");
  CAF_REQUIRE(trim_until_length(51));
  CAF_CHECK_EQUAL(get_trim_record(), "50-0 - 49");
  CAF_CHECK_EQUAL(get_trim_boundary(), "50-1");
}

CAF_TEST(the boundary does not follow a group beyond the end of the stream) {
  add_entries(1, 10);
  redis.call({"XGROUP", "CREATE", keys.stream, "reader", "9000-0"});
  trim_stream();
  CAF_CHECK_EQUAL(get_trim_boundary(), "10-1");
}

CAF_TEST(the trim record names the newest removed entry that is not a replay) {
  create_group("reader");
  add_entries(1, 5);
  for (const auto* id : {"6", "7"}) redis.call({"XADD", keys.stream, id, "data", "{}", "replayFor", "reader"});
  add_entries(8, 20);
  read_leaving_pending("reader", 6, {});
  trim_stream();
  CAF_CHECK_EQUAL(get_trim_record(), "5-0 - 6");
  read_leaving_pending("reader", 1, {});
  trim_stream();
  CAF_CHECK_EQUAL(get_trim_record(), "5-0 - 7");

  read_leaving_pending("reader", 5, {"8-0", "9-0"});
  CAF_REQUIRE(trim_until_length(10));
  CAF_CHECK_EQUAL(get_trim_record(), "12-0 - 10");
  redis.call({"XACK", keys.stream, "reader", "8-0"});
  trim_stream();
  CAF_CHECK_EQUAL(get_trim_record(), "12-0 - 11");

  // After another program's removal, there is no record until the indexer has trimmed past it.
  redis.call({"XDEL", keys.stream, "15-0"});
  redis.call({"XACK", keys.stream, "reader", "9-0"});
  for (const auto* expected : {"", "", "16-0 - 16"}) {
    CAF_CHECK_GREATER(trim_stream().trimmed_entry_count, 0U);
    CAF_CHECK_EQUAL(get_trim_record(), expected);
    read_leaving_pending("reader", get_entry_ids().front() == "13-0" ? 2 : 1, {});
  }
}

CAF_TEST(the trim record takes the block id from the header only) {
  const std::string id(64, 'a');
  const auto spoofed_field = fmt::format(R"("block_id":"{}")", std::string(64, 'b'));
  create_group("reader");
  for (const auto& [event, expected_id] : std::initializer_list<std::pair<std::string, std::string>>{
           {fmt::format(R"({{"kind":"action","block_id":"{}","data":{{{}}}}})", id, spoofed_field), id},
           {fmt::format(R"({{"kind":"fork","new_head_block_id":"{}"}})", std::string(64, 'A')), id},
           {fmt::format(R"({{"kind":"action","data":{{{}}}}})", spoofed_field), "-"},
           {R"({"kind":"action","block_id":"abc"})", "-"}}) {
    const auto entry_id = redis.call({"XADD", keys.stream, "*", "data", event}).text;
    read_leaving_pending("reader", 1, {});
    trim_stream();
    CHECK_CONTAINS(get_trim_record(), fmt::format("{} {} ", entry_id, expected_id));
  }
}

CAF_TEST(keepEvents limits trims and sweeps of a JSON stream) {
  keep_event_count = 100;
  add_entries(1, 5000);
  CAF_CHECK_EQUAL(trim_stream().trimmed_entry_count, 4900U);
  CAF_CHECK_EQUAL(get_trim_record(), "4900-0 - 4900");
  CAF_CHECK_EQUAL(get_trim_boundary(), "4900-1");

  create_group("reader");
  add_entries(5001, 9000);
  read_leaving_pending("reader", 1100, {});
  CAF_CHECK(!trim_stream().is_keep_limited);
  CAF_CHECK_EQUAL(get_trim_record(), "6000-0 - 6000");
  read_leaving_pending("reader", 3000, {"6001-0", "8000-0"});
  CAF_REQUIRE(trim_until_length(102));
  CAF_CHECK_EQUAL(get_trim_record(), "8900-0 - 8898");
  redis.call({"XACK", keys.stream, "reader", "6001-0", "8000-0"});
  CAF_CHECK(trim_stream().is_keep_limited);
  CAF_CHECK_EQUAL(get_entry_ids().front(), "8901-0");
}

CAF_TEST(keepEvents keeps the fewest whole entries of a real stream and the record names the previous block) {
  produce_blocks(200);
  for (const auto* format : {"json", "msgpack"}) {
    redis.call({"FLUSHALL"});
    CAF_REQUIRE_EQUAL(run_indexer({{"stream.format", format}}).status, 0);
    const auto events = read_events();
    const auto entries = redis.call({"XRANGE", keys.stream, "-", "+"}).items;
    // 20 is reached by a sweep, because the first remaining entry stays pending.
    for (const std::size_t keep_count : {events.size() + 1, events.size() - 1, 301UZ, 300UZ, 150UZ, 20UZ}) {
      const bool is_sweep = keep_count == 20;
      if (is_sweep) {
        create_group("reader");
        read_leaving_pending("reader", 1000, {get_entry_ids().front()});
      }
      auto removed_count = entries.size();
      model::encoded_events kept;
      while (removed_count > 0 && kept.entries.size() < keep_count)
        redis::append_events(entries[--removed_count], kept);
      keep_event_count = keep_count;
      CAF_REQUIRE(wait_until([&] {
        trim_stream();
        return get_stream_length() == entries.size() - removed_count + (is_sweep ? 1 : 0);
      }));
      if (removed_count == 0) continue;
      const auto block_num = summarize_event(events[events.size() - kept.entries.size() - 1]).block_num;
      CAF_CHECK_EQUAL(get_trim_record(), fmt::format("{} {} {}", entries[removed_count - 1][0].text,
                                                     to_hex(blockchain.get_block(block_num)->position.id),
                                                     removed_count - (is_sweep ? 1 : 0)));
    }
  }
}

CAF_TEST(Redis still reports the lag of a group after trimming) {
  create_group("reader");
  add_entries(1, 100);
  read_leaving_pending("reader", 60, {"8-0"});
  CAF_REQUIRE(trim_until_length(41));
  CAF_CHECK_EQUAL(get_lag(), "40");
  read_leaving_pending("reader", 10, {});
  CAF_CHECK_EQUAL(get_lag(), "30");
  CAF_CHECK_EQUAL(redis.call({"XINFO", "STREAM", keys.stream}).get_field("entries-added").number, 100);
}

CAF_TEST(the backpressure controller counts the bytes of a retained entry and resumes above lowWater) {
  pipeline::backpressure_controller controller{{.high_water = 100, .low_water = 0, .max_bytes = 1000}, 0};
  controller.on_backlog_polled({.bytes = 0});
  CAF_CHECK(controller.try_admit_block(1, 900) && controller.try_admit_block(10, 100));
  CAF_CHECK(!controller.try_admit_block(1, 1));
  controller.on_backlog_polled(
      {.event_count = 1, .published_event_count = 11, .retained_event_count = 1, .retained_bytes = 900});
  CAF_CHECK_EQUAL(controller.get_backlog_event_count(), 1U);
  CAF_CHECK(controller.try_admit_block(10, 100));
  CAF_CHECK(!controller.try_admit_block(1, 1));
}

CAF_TEST(entries left pending do not pause the indexer in either format) {
  produce_blocks(400);
  for (const auto* format : {"json", "msgpack"}) {
    redis.call({"FLUSHALL"});
    create_group("reader");
    const auto indexer = start_indexer({{"stream.format", format},
                                        {"backpressure.highWater", "200"},
                                        {"backpressure.lowWater", "0"},
                                        {"xtrim.intervalMs", "20"}});
    consumer_model consumer;
    id_list pending_ids;
    std::size_t entry_count = 0;
    std::size_t pending_event_count = 0;
    const auto handle_entry = [&](const redis::reply& entry) {
      model::encoded_events encoded;
      redis::append_events(entry, encoded);
      encoded.for_each_payload([&](std::string_view event) { consumer.apply_event(summarize_event(event)); });
      const bool should_stay_pending = entry_count % 50 == 0;
      ++entry_count;
      if (!should_stay_pending) return false;
      pending_ids.push_back(entry[0].text);
      pending_event_count += encoded.entries.size();
      return true;
    };
    CAF_REQUIRE(wait_until([&] {
      const bool is_complete = get_indexed_block() == blockchain.get_head().position.num;
      CAF_CHECK_LESS(read_events().size(), 216U);
      return read_entries("reader", 100, handle_entry) == 0 && is_complete;
    }));
    CAF_CHECK_EQUAL(consumer.describe_mismatch(blockchain.get_expected_events()), "");
    CAF_CHECK(wait_until([&] { return get_entry_ids() == pending_ids; }));
    CAF_CHECK_EQUAL(redis::poll_backlog_once(redis.get_connection(), keys, {}).event_count, pending_event_count);
  }
}

CAF_TEST(a pending last entry does not pause the indexer) {
  produce_blocks(400);
  create_group("reader");
  const auto indexer = start_indexer({{"backpressure.highWater", "200"}, {"backpressure.lowWater", "0"}});
  CAF_REQUIRE(indexer.wait_for_log_event("backpressure_paused", "high-water"));
  read_leaving_pending("reader", 1000, {get_entry_ids().back()});
  const auto paused_block = get_indexed_block();
  CAF_CHECK(wait_until([&] { return get_indexed_block() > paused_block; }));
}

CAF_TEST_FIXTURE_SCOPE_END()
