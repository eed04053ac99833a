// Unit tests for the small flow control classes of the pipeline. The simulation tests them in combination.
#define CAF_SUITE flow_control
#include "runtime/pipeline/backoff.hpp"
#include "runtime/pipeline/backpressure_controller.hpp"
#include "runtime/pipeline/block_linkage.hpp"
#include "runtime/pipeline/commit_queue.hpp"
#include "runtime/pipeline/commit_size.hpp"
#include "runtime/pipeline/credit_window.hpp"
#include "runtime/pipeline/dispatcher.hpp"
#include "runtime/pipeline/progress_monitor.hpp"
#include "runtime/pipeline/watchdog.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::pipeline;

namespace {

/// Returns the retry delay in milliseconds after each of `causes`, or -1 if there is no retry.
std::vector<std::int64_t> get_delays_ms(backoff& policy, const std::vector<error_kind>& causes) {
  std::vector<std::int64_t> delays_ms(causes.size());
  std::ranges::transform(causes, delays_ms.begin(),
                         [&](error_kind cause) { return policy.on_failure(cause).value_or(milliseconds{-1}).count(); });
  return delays_ms;
}

steady::time_point make_time(int offset_ms) {
  return steady::time_point{} + milliseconds{offset_ms};
}

model::block_position make_position(std::uint32_t block_num, char branch_letter = 'a') {
  return {block_num, {branch_letter, static_cast<char>(block_num)}};
}

}  // namespace

CAF_TEST(the default backoff repeats its last delay and stops at the tenth failure) {
  backoff policy{{}, 1};
  CAF_CHECK_EQUAL(get_delays_ms(policy, std::vector(10, error_kind::node_unreachable)),
                  (std::vector<std::int64_t>{1000, 2000, 5000, 15000, 60000, 60000, 60000, 60000, 60000, -1}));
}

CAF_TEST(one attempt covers all nodes and a Redis error does not cause a node failover) {
  backoff policy{{}, 3};
  CAF_CHECK_EQUAL(get_delays_ms(policy, std::vector(4, error_kind::node_stalled)),
                  (std::vector<std::int64_t>{0, 0, 1000, 0}));
  CAF_CHECK_EQUAL(get_delays_ms(policy, {error_kind::redis_unreachable}), std::vector<std::int64_t>{2000});
  CAF_CHECK_EQUAL(policy.get_node_index(), 1U);
  policy.on_progress();
  CAF_CHECK_EQUAL(get_delays_ms(policy, std::vector(3, error_kind::wrong_chain)),
                  (std::vector<std::int64_t>{0, 0, -1}));
}

CAF_TEST(credit adapts to the block size and admits a block that is larger than the window) {
  credit_window credit;
  const auto initial_credit = credit.grant_credit();
  for (auto remaining_count = initial_credit; remaining_count > 0; --remaining_count) {
    credit.on_result_started();
    credit.on_result_retained(2 * limits::window_bytes);
  }
  credit.on_batch_sent(2 * limits::window_bytes);
  CAF_CHECK(credit.is_overflowing());
  CAF_CHECK_EQUAL(credit.grant_credit(), 0U);
  credit.apply_credit({1, 2 * limits::window_bytes});
  CAF_CHECK_EQUAL(credit.grant_credit(), 1U);
  for (int i = 0; i < 1000; ++i) {
    credit.on_result_started();
    credit.on_result_retained(100);
  }
  CAF_CHECK_EQUAL(credit.grant_credit(), limits::window_blocks);
}

CAF_TEST(the commit size grows with the round trip time and shrinks when Redis is out of memory) {
  commit_size size;
  size.set_round_trip_time(milliseconds{20});
  CAF_CHECK_EQUAL(size.get_limit_bytes(), limits::commit_bytes);
  size.set_round_trip_time(std::chrono::microseconds{50});
  CAF_CHECK_EQUAL(size.get_limit_bytes(), limits::low_latency_commit_bytes);
  size.on_out_of_memory();
  size.set_round_trip_time(milliseconds{20});
  CAF_CHECK_EQUAL(size.get_limit_bytes(), limits::low_latency_commit_bytes / 2);
  for (int i = 0; i < 30; ++i) size.on_commit_completed();
  CAF_CHECK_EQUAL(size.get_limit_bytes(), limits::commit_bytes);
}

CAF_TEST(backpressure pauses at highWater and resumes at lowWater) {
  backpressure_controller controller{{.high_water = 10, .low_water = 4}, 0};
  CAF_CHECK(!controller.try_admit_block(1, 1));
  controller.on_backlog_polled({.bytes = 0});
  CAF_CHECK(controller.try_admit_block(9, 9) && controller.try_admit_block(3, 3));
  CAF_CHECK(!controller.try_admit_block(1, 1));
  controller.on_backlog_polled({.event_count = 5, .published_event_count = 12});
  CAF_CHECK(!controller.try_admit_block(1, 1));
  controller.on_backlog_polled({.event_count = 4, .published_event_count = 12});
  CAF_CHECK(controller.try_admit_block(1, 1));
}

CAF_TEST(a backlog poll that predates the last commit does not resume publishing) {
  backpressure_controller controller{{.high_water = 10, .low_water = 4}, 0};
  controller.on_backlog_polled({.bytes = 0});
  CAF_CHECK(controller.try_admit_block(12, 12));
  controller.on_backlog_polled({.event_count = 0, .published_event_count = 0});
  CAF_CHECK(!controller.try_admit_block(1, 1));
}

CAF_TEST(a hold exempts events from highWater but not from maxBytes) {
  using enum model::backpressure_state;
  struct test_case {
    std::string_view name;
    std::uint64_t final_event_count = 0;
    model::backlog backlog;  // The poll that follows a pause with 50 events of `event_bytes` each.
    model::backpressure_state expected_state = running;
    bool was_held = true;  // The hold existed before the pause.
    std::uint64_t event_bytes = 1;
  };
  for (auto [name, final_event_count, backlog, expected_state, was_held, event_bytes] :
       std::initializer_list<test_case>{
           {"only the tail remains", 20, {.event_count = 30, .irreversible_group = "g"}},
           {"final events at lowWater", 20, {.event_count = 34, .irreversible_group = "g"}},
           {"final events above lowWater", 20, {.event_count = 35, .irreversible_group = "g"}, event_limit_reached},
           {"final events are all pending",
            20,
            {.event_count = 35, .is_only_pending = true, .irreversible_group = "g"}},
           {"the hold was removed", 20, {.event_count = 30}, event_limit_reached},
           {"a new hold", 20, {.event_count = 39, .irreversible_group = "g"}, running, false},
           {"a new hold at highWater", 20, {.event_count = 40, .irreversible_group = "g"}, event_limit_reached, false},
           {"entries of parser2 and no final event", 0, {.event_count = 90, .irreversible_group = "g"}, running, false},
           {"catching up", 50, {.event_count = 50, .catch_up_block = 8}},
           {"caught up", 50, {.event_count = 50, .catch_up_block = 7}, event_limit_reached},
           {"the tail exceeds half of maxBytes", 5, {.event_count = 45, .irreversible_group = "g"}, running, true, 20},
           {"the tail exceeds maxBytes",
            5,
            {.event_count = 45, .irreversible_group = "g"},
            byte_limit_reached,
            true,
            30},
           {"catching up at maxBytes", 50, {.event_count = 50, .catch_up_block = 8}, byte_limit_reached, true, 20}}) {
    backpressure_controller controller{{.high_water = 10, .low_water = 4, .max_bytes = 1000}, 0};
    controller.on_backlog_polled({.bytes = 0, .irreversible_group = was_held ? "g" : ""});
    CAF_REQUIRE(controller.try_admit_block(50, 50 * event_bytes));
    controller.set_finality(7, final_event_count);
    CAF_REQUIRE(!controller.try_admit_block(1, 1));
    backlog.published_event_count = 50;
    controller.on_backlog_polled(backlog);
    controller.try_admit_block(0, 0);
    CAF_CHECK_EQUAL(fmt::format("{}: {}", name, std::to_underlying(controller.get_state())),
                    fmt::format("{}: {}", name, std::to_underlying(expected_state)));
  }
}

CAF_TEST(kept events are reduced only as far as a pause requires) {
  struct test_case {
    std::string_view name;
    std::uint64_t event_bytes = 0;
    model::backlog backlog;  // The result of two polls after a block of 100 events.
    std::string_view expected;
  };
  for (auto [name, event_bytes, backlog, expected] : std::initializer_list<test_case>{
           {"a slow consumer", 1, {.event_count = 100}, "keep 40, paused"},
           {"whole entries exceed lowWater", 1, {.event_count = 60, .is_keep_limited = true}, "keep 40, running"},
           {"whole entries reach highWater", 1, {.event_count = 100, .is_keep_limited = true}, "keep 10, paused"},
           {"half of maxBytes is 25 events", 20, {.event_count = 30, .is_keep_limited = true}, "keep 25, running"},
           {"Redis is full",
            1,
            {.event_count = 40, .used_memory_bytes = 99, .max_memory_bytes = 100, .is_keep_limited = true},
            "keep 20, paused"}}) {
    backpressure_controller controller{{.high_water = 100, .low_water = 41, .max_bytes = 1000, .keep_event_count = 40},
                                       0};
    controller.on_backlog_polled({.bytes = 0});
    CAF_REQUIRE(controller.try_admit_block(100, 100 * event_bytes) && !controller.try_admit_block(0, 0));
    backlog.published_event_count = 100;
    bool is_admitted = false;
    for (int i = 0; i < 2; ++i) {
      controller.on_backlog_polled(backlog);
      is_admitted = controller.try_admit_block(0, 0);
    }
    CAF_CHECK_EQUAL(
        fmt::format("{}: keep {}, {}", name, controller.get_keep_event_count(), is_admitted ? "running" : "paused"),
        fmt::format("{}: {}", name, expected));
  }
}

CAF_TEST(a host that returns a batch receives the next one and the batches of a removed host are reassigned) {
  dispatcher pool;
  pool.set_decoder_count(1, 1);
  pool.set_decoder_count(2, 1);
  for (std::uint64_t seq = 0; seq < 20; ++seq) pool.add_batch(seq);
  const auto dispatch_batches = [&] {
    std::string assignments;
    while (const auto next = pool.assign_next_batch(make_time(0)))
      assignments += fmt::format("{}>{} ", next->seq, next->host);
    return assignments;
  };
  CAF_CHECK_EQUAL(dispatch_batches(), "0>1 1>2 2>1 3>2 ");
  CAF_CHECK(pool.on_batch_returned(1, 0, make_time(1)));
  CAF_CHECK_EQUAL(dispatch_batches(), "4>1 ");
  CAF_CHECK_EQUAL(pool.find_timed_out_hosts(make_time(1) + dispatcher::progress_timeout),
                  std::vector<dispatcher::host_id>{2});
  pool.remove_host(2);
  CAF_CHECK(pool.on_batch_returned(1, 2, make_time(1)));
  CAF_CHECK_EQUAL(dispatch_batches(), "1>1 ");
  CAF_CHECK(!pool.on_batch_returned(2, 1, make_time(0)));
}

CAF_TEST(a batch fails after too many of its hosts have been removed) {
  dispatcher pool;
  pool.add_batch(7);
  for (std::size_t host = 1; host <= limits::batch_attempts; ++host) {
    pool.set_decoder_count(host, 1);
    pool.assign_next_batch(make_time(0));
    CAF_CHECK_EQUAL(pool.remove_host(host).has_value(), host == limits::batch_attempts);
  }
}

CAF_TEST(only a different block id at a stored height is a fork) {
  const model::branch branch{
      .first_block = 1, .blocks = {make_position(5), make_position(6), make_position(7)}, .irreversible = 5};
  CAF_CHECK(classify_block(branch, make_position(8), make_position(7).id) == linkage::extends);
  CAF_CHECK(classify_block(branch, make_position(6), make_position(5).id) == linkage::known);
  CAF_CHECK(classify_block(branch, make_position(3, 'b'), make_position(2).id) == linkage::known);
  CAF_CHECK(classify_block(branch, make_position(6, 'b'), make_position(5).id) == linkage::replaces);
  CHECK_ERROR(classify_block(branch, make_position(9), make_position(8).id), unlinked_block, "9", "8");
  CHECK_ERROR(classify_block(branch, make_position(8, 'b'), make_position(7, 'b').id), unlinked_block, "8", "7");
  CHECK_ERROR(classify_block(branch, make_position(5, 'b'), make_position(4).id), finality_violated, "5",
              "irreversible");
}

CAF_TEST(the watchdog timeout starts at the first unanswered status request) {
  using enum watchdog::check_result;
  watchdog node_watchdog{milliseconds{1000}, make_time(0)};
  CAF_CHECK(node_watchdog.check_node(make_time(100)) == wait);
  CAF_CHECK(node_watchdog.check_node(make_time(60'000)) == request_status);
  CAF_CHECK(node_watchdog.check_node(make_time(60'900)) == wait);
  CAF_CHECK(node_watchdog.check_node(make_time(61'100)) == timed_out);
}

CAF_TEST(a node is stalled only if another node is ahead in the block number that is not advancing) {
  struct test_case {
    model::node_progress after_timeout;
    model::node_progress other;
    bool is_stalled = false;
  };
  for (const auto& [after_timeout, other, is_stalled] : std::initializer_list<test_case>{
           {{100, 90}, {100, 90}, false},     // The chain has halted.
           {{100, 90}, {101, 90}, true},      // The head is not advancing.
           {{120, 90}, {120, 110}, true},     // Finality is not advancing.
           {{120, 90}, {121, 90}, false},     // Finality has halted on both.
           {{103, 93}, {130, 120}, true},     // The node is too slow for the chain.
           {{103, 93}, {104, 94}, false},     // The chain itself is slow.
           {{120, 110}, {900, 890}, false},   // The node is behind, but advances at the same rate.
           {{100, 90}, {150, 80}, false}}) {  // The other node is on a minority branch.
    progress_monitor monitor{milliseconds{10'000}, make_time(0)};
    monitor.on_progress({100, 90});
    monitor.on_progress(after_timeout);
    CAF_CHECK(!monitor.needs_comparison(make_time(9999)));
    CAF_CHECK_EQUAL(monitor.needs_comparison(make_time(10'000)) && monitor.is_overtaken_by(other), is_stalled);
  }
}
