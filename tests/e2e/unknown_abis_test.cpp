// Indexing that starts in the middle of history, where ABIs must be fetched from the chain API.
#define CAF_SUITE unknown_abis
#include "runtime/base/text.hpp"
#include "runtime/source/chain_api.hpp"
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

const net::http_response unknown_account_response{.status = 400, .body = R"({"code":400,"message":"Account lookup"})"};

net::http_response make_abi_reply(std::string_view packed) {
  return {.body = fmt::format(R"({{"account_name":"token","abi":"{}"}})", to_base64(packed))};
}

/// Counts the chain API requests, and lets a test edit each response.
struct instrumented_api_behavior : replay::node_behavior {
  net::http_response handle_http_request(const net::http_request& request, const replay::chain_model& chain) override {
    auto response = node_behavior::handle_http_request(request, chain);
    if (request.path.ends_with("get_raw_abi")) {
      ++abi_request_count;
      edit_abi_response(response);
    } else {
      ++info_request_count;
      edit_info_response(response);
    }
    return response;
  }

  std::atomic<int> abi_request_count = 0;
  std::atomic<int> info_request_count = 0;
  std::function<void(net::http_response&)> edit_abi_response = [](net::http_response&) {};
  std::function<void(net::http_response&)> edit_info_response = [](net::http_response&) {};
};

/// Block 2 sets the ABI of `token`, and the index starts at block 3.
struct mid_history_fixture : indexer_fixture {
  mid_history_fixture() {
    set_abi("old:uint32");
    node.set_behavior(api);
    settings["start.from"] = "3";
    settings["chain.url"] = node.get_api_url();
  }

  void add_block(const block_content& content) {
    blockchain.add_block(content);
    node.serve_branch(blockchain);
  }
  void set_abi(std::string_view fields) { add_block({.accounts = {{"token"_n, make_abi_with_fields(fields)}}}); }
  void add_action_block() { add_block({.transactions = {{{{"token"_n, "note"_n, packer{}.write_value(7).str()}}}}}); }

  /// Returns the data of each action in the stream, followed by `?` if its ABI was guessed.
  std::string format_actions() {
    std::string action_text;
    for (const auto& event : read_events()) {
      if (!event.contains(R"("kind":"action")")) continue;
      const bool is_guessed = event.contains(R"("raw_hex":"07000000","abi_guessed":true)");
      action_text += fmt::format("{}{} ", split_text(summarize_event(event).text, ' ').at(1), is_guessed ? "?" : "");
    }
    return action_text;
  }

  /// Replaces the head in a reply to get_info. Without `id`, the reply has no `head_block_id`.
  void set_head(net::http_response& response, std::uint32_t block_num, const std::optional<digest>& id) const {
    response.body = fmt::format(R"({{"chain_id":"{}","head_block_num":{}{}}})", to_hex(blockchain.id), block_num,
                                id ? fmt::format(R"(,"head_block_id":"{}")", to_hex(*id)) : "");
  }

  /// Adds `count` blocks with one action each. After each block, waits for the checkpoint to reach `lag_blocks` blocks
  /// before the head.
  void index_action_blocks(int count, std::uint32_t lag_blocks = 0) {
    for (; count > 0; --count) {
      add_action_block();
      CAF_REQUIRE(wait_for_block(blockchain.get_head().position.num - lag_blocks));
    }
  }

  /// Checks that every event with the field `orphaned` has `abi_guessed`, and that the last event is exact.
  void check_recovered() {
    const auto action_text = format_actions();
    CAF_CHECK_EQUAL(count_occurrences(R"({"orphaned":7} )", action_text), 0U);
    CAF_CHECK(action_text.ends_with(R"({"old":7} )"));
  }

  std::shared_ptr<instrumented_api_behavior> api = std::make_shared<instrumented_api_behavior>();
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(from_block_three, mid_history_fixture)

CAF_TEST(a fetched ABI is marked as guessed up to the head at fetch time and is fetched once) {
  add_action_block();
  add_action_block();
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  const int fetch_count = api->abi_request_count;
  add_action_block();
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(format_actions(), R"({"old":7}? {"old":7}? {"old":7} )");
  CAF_CHECK_EQUAL(api->abi_request_count.load(), fetch_count);
}

CAF_TEST(an ABI change in an indexed block makes later events exact) {
  add_action_block();
  set_abi("new:uint32");
  add_action_block();
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(format_actions(), R"({"new":7}? {"new":7} )");
}

CAF_TEST(an ABI fetched from a branch that is later orphaned is fetched again) {
  add_action_block();
  set_abi("orphaned:uint32");
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  blockchain.roll_back(1);
  add_action_block();
  add_block({});
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(format_actions(), R"({"orphaned":7}? {"old":7}? )");
}

CAF_TEST(an ABI from a branch that the indexer never receives is not exact) {
  for (const setting_map& delay_settings :
       {setting_map{{"irreversibleOnly", "true"}}, setting_map{{"confirmations", "8"}}}) {
    redis.call({"FLUSHALL"});
    for (int i = 0; i < 10; ++i) add_action_block();
    set_abi("orphaned:uint32");
    const auto indexer = start_indexer(delay_settings);
    CAF_REQUIRE(wait_for_block(blockchain.get_head().position.num - 8));
    blockchain.roll_back(1);
    add_action_block();
    index_action_blocks(20, 8);
    check_recovered();
  }
}

CAF_TEST(an ABI from a branch that is orphaned while the indexer is stopped is not exact) {
  add_action_block();
  set_abi("orphaned:uint32");
  CAF_REQUIRE_EQUAL(run_indexer({{"stop.after", "3"}}).status, 0);
  blockchain.roll_back(1);
  add_action_block();
  add_action_block();
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  add_action_block();
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  CAF_CHECK_EQUAL(format_actions(), R"({"orphaned":7}? {"old":7}? {"old":7}? {"old":7} )");
}

CAF_TEST(an API on another branch yields only guessed ABIs until it switches back) {
  add_action_block();
  auto other_branch = blockchain;
  other_branch.add_block({.accounts = {{"token"_n, make_abi_with_fields("orphaned:uint32")}}});
  simulated_node other_node{other_branch};
  const auto indexer = start_indexer({{"chain.url", other_node.get_api_url()}});
  index_action_blocks(3);
  CAF_CHECK_EQUAL(format_actions(), R"({"orphaned":7}? {"orphaned":7}? {"orphaned":7}? {"orphaned":7}? )");
  CAF_REQUIRE(wait_until([&] {
    other_node.serve_branch(blockchain);
    index_action_blocks(1);
    return format_actions().ends_with(R"({"old":7} )");
  }));
  check_recovered();
}

CAF_TEST(a temporary branch between two get_info requests is detected) {
  add_action_block();
  add_action_block();
  api->edit_info_response = [this](net::http_response& response) {
    if (api->info_request_count == 1) set_head(response, 3, blockchain.get_block(3)->position.id);
  };
  api->edit_abi_response = [this](net::http_response& response) {
    if (api->info_request_count == 1) response = make_abi_reply(make_abi_with_fields("orphaned:uint32"));
  };
  const auto indexer = start_indexer();
  CAF_REQUIRE(wait_for_block());
  index_action_blocks(3);
  check_recovered();
}

CAF_TEST(an API whose nodes return different ABIs yields only guessed ABIs) {
  api->edit_abi_response = [this](net::http_response& response) {
    if (api->abi_request_count % 2 == 1) response = make_abi_reply(make_abi_with_fields("orphaned:uint32"));
  };
  const auto indexer = start_indexer();
  index_action_blocks(4);
  CAF_CHECK_EQUAL(count_occurrences("?", format_actions()), 4U);
}

CAF_TEST(an API without head_block_id yields only guessed ABIs) {
  api->edit_info_response = [this](net::http_response& response) { set_head(response, 3, std::nullopt); };
  const auto indexer = start_indexer();
  index_action_blocks(3);
  CAF_CHECK_EQUAL(format_actions(), R"({"old":7}? {"old":7}? {"old":7}? )");
}

CAF_TEST(an ABI stored in format 1 is fetched again or remains guessed) {
  for (const bool has_api : {true, false}) {
    redis.call({"FLUSHALL"});
    add_action_block();
    settings["start.from"] = std::to_string(blockchain.get_head().position.num);
    CAF_REQUIRE_EQUAL(run_indexer().status, 0);
    const auto orphaned_abi = make_abi_with_fields("orphaned:uint32");
    const auto hash = to_hex(compute_sha256(orphaned_abi));
    const auto head = std::to_string(blockchain.get_head().position.num);
    redis.call({"DEL", keys.abi_fetched});
    redis.call({"HSET", keys.abi_bytes, hash, orphaned_abi});
    redis.call({"ZADD", keys.abi_fetched, head, fmt::format("token:{}:{}:{}", head, hash, hash)});
    for (int i = 0; i < 2; ++i) {
      add_action_block();
      CAF_REQUIRE_EQUAL(run_indexer({{"chain.url", has_api ? node.get_api_url() : ""}}).status, 0);
    }
    CAF_CHECK_EQUAL(format_actions(),
                    has_api ? R"({"old":7}? {"old":7}? {"old":7} )" : R"({"old":7}? {"orphaned":7}? {"orphaned":7}? )");
    CAF_CHECK_EQUAL(redis.call({"ZCARD", keys.abi_fetched}).number, 1);
  }
}

CAF_TEST(one wrong reply that the account or its ABI is missing is neither used nor stored) {
  add_action_block();
  for (const auto& wrong_reply : {unknown_account_response, make_abi_reply("")}) {
    redis.call({"FLUSHALL"});
    api->abi_request_count = 0;
    api->edit_abi_response = [&](net::http_response& response) {
      if (api->abi_request_count == 1) response = wrong_reply;
    };
    CAF_REQUIRE_EQUAL(run_indexer().status, 0);
    add_action_block();
    CAF_REQUIRE_EQUAL(run_indexer().status, 0);
    CAF_CHECK_EQUAL(count_occurrences(R"({"old":7})", format_actions()), blockchain.get_head().position.num - 2);
  }
}

CAF_TEST(a rate limited request is retried without repeating successful fetches) {
  transaction_spec transaction;
  for (const auto account : {"alpha"_n, "beta"_n, "gamma"_n})
    transaction.actions.push_back({account, "note"_n, "1234"});
  add_block({.transactions = {transaction}});
  api->edit_abi_response = [this](net::http_response& response) {
    if (api->abi_request_count % 2 == 1)
      response = {.status = 429, .retry_after = api->abi_request_count == 1 ? "1" : ""};
  };
  const auto run = run_indexer({{"reconnect.maxAttempts", "1"}});
  CAF_CHECK_EQUAL(run.status, 0);
  CAF_CHECK_GREATER(count_log_events(run.out, "chain_api_rate_limited"), 0U);
  CAF_CHECK_EQUAL(api->abi_request_count.load(), 3 * 2 * 2);  // Two reads of each account, each rejected once.
  CAF_CHECK_EQUAL(get_stream_length(), 3U);
}

CAF_TEST(the retry delay is parsed as seconds or as a date) {
  CAF_CHECK(sources::parse_retry_after("120", 0) == milliseconds{120'000});
  CAF_CHECK(sources::parse_retry_after("Thu, 01 Jan 1970 00:01:00 GMT", 1000) == milliseconds{59'000});
  CAF_CHECK(sources::parse_retry_after("Thu, 01 Jan 1970 00:01:00 GMT", 61'000) == milliseconds{0});
  CAF_CHECK(!sources::parse_retry_after("", 0) && !sources::parse_retry_after("-1", 0));
}

CAF_TEST(the indexer waits for a lagging API that is advancing) {
  for (int i = 0; i < 6; ++i) add_action_block();
  api->edit_info_response = [this](net::http_response& response) {
    const auto head = std::min<std::uint32_t>(static_cast<std::uint32_t>(api->info_request_count) + 2, 8);
    set_head(response, head, blockchain.get_block(head)->position.id);
  };
  const auto run = run_indexer({{"start.from", "head"}, {"reconnect.maxAttempts", "1"}});
  CAF_CHECK_EQUAL(run.status, 0);
  CAF_CHECK_EQUAL(count_log_events(run.out, "chain_api_behind"), 1U);
  CAF_CHECK_EQUAL(format_actions(), R"({"old":7}? )");
}

CAF_TEST(an API that is unavailable or rejects the Host header is a fatal error) {
  add_action_block();
  const auto run_with_reply = [&](const net::http_response& reply) {
    api->edit_info_response = [reply](net::http_response& response) { response = reply; };
    return run_indexer({{"reconnect.maxAttempts", "1"}});
  };
  CHECK_FATAL_ERROR(run_with_reply({.status = 503, .body = "no upstream"}), "chain-api", "503", "no upstream");
  CHECK_COMMAND_FAILED(
      run_with_reply({.status = 400, .body = R"({"code":400,"message":"Disallowed HTTP HOST header in the request"})"}),
      "http-alias");
  CAF_CHECK_EQUAL(redis.call({"HGET", keys.status, "error"}).text, "chain-api");
}

CAF_TEST(a failed fetch is retried before any event is published) {
  api->edit_abi_response = [this](net::http_response& response) {
    if (api->abi_request_count <= 3) response = {.status = 502, .body = "Bad Gateway"};
  };
  add_action_block();
  const auto run = run_indexer();
  CAF_CHECK_EQUAL(run.status, 0);
  CAF_CHECK(!get_log_messages(run.out, "chain_api_retry", {}, {"502"}).empty());
  CAF_CHECK_EQUAL(format_actions(), R"({"old":7}? )");
}

CAF_TEST(base64 is decoded with any padding) {
  for (const std::string label : {"a", "ab", "abc"}) {
    for (const std::string_view padding : {"", "==="}) {
      api->edit_abi_response = [&](net::http_response& response) {
        const auto base64 = to_base64(make_abi_with_fields(label + ":uint32"));
        response.body = fmt::format(R"({{"abi":"{}{}"}})", base64.substr(0, base64.find('=')), padding);
      };
      redis.call({"FLUSHALL"});
      if (blockchain.get_head().position.num < 3) add_action_block();
      CAF_REQUIRE_EQUAL(run_indexer().status, 0);
      CAF_CHECK_EQUAL(format_actions(), fmt::format(R"({{"{}":7}}? )", label));
    }
  }
}

CAF_TEST(an account that the API repeatedly reports as unknown is published raw and fetched again) {
  std::atomic<bool> is_account_unknown = true;
  api->edit_abi_response = [&](net::http_response& response) {
    if (is_account_unknown) response = unknown_account_response;
  };
  const auto indexer = start_indexer();
  index_action_blocks(1);
  CAF_CHECK(indexer.wait_for_log_event("chain_api_unknown_account"));
  CHECK_CONTAINS(read_events().at(0), R"("raw_hex":"07000000")");
  CAF_CHECK_EQUAL(redis.call({"ZCARD", keys.abi_fetched}).number, 0);
  is_account_unknown = false;
  index_action_blocks(2);
  check_recovered();
}

CAF_TEST(an API that lags or is on another chain is rejected) {
  simulated_node other_node{blockchain};
  add_action_block();
  const setting_map other_api_settings{
      {"chain.url", other_node.get_api_url()}, {"reconnect.maxAttempts", "1"}, {"ship.timeoutMs", "1000"}};
  CHECK_FATAL_ERROR(run_indexer(other_api_settings), "chain-api", "chain.url", "2", "3");
  auto foreign_chain = blockchain;
  foreign_chain.id = compute_sha256("another");
  other_node.serve_branch(foreign_chain);
  CAF_CHECK_EQUAL(run_indexer(other_api_settings).status, 3);
  CAF_CHECK_EQUAL(get_stream_length(), 0U);
}

CAF_TEST(a start without an ABI source is rejected with the required setting) {
  add_action_block();
  for (const setting_map& no_source_settings : {setting_map{{"chain.url", ""}}, setting_map{{"abiFallback", "fail"}}}) {
    const auto run = run_indexer(no_source_settings);
    CHECK_FATAL_ERROR(run, "no-abi-source", "chain.url");
  }
  CAF_CHECK_EQUAL(get_stream_length(), 0U);
  CAF_CHECK_EQUAL(api->abi_request_count.load(), 0);
}

CAF_TEST(abiFallback fail never fetches and stops before the first block with an unknown ABI) {
  add_block({.transactions = {{{{"alpha"_n, "note"_n, "1234"}}}}});
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  const int fetch_count = api->abi_request_count;
  add_block({.accounts = {{"beta"_n, make_abi_with_fields("seen:uint32")}}});
  add_action_block();
  const auto run = run_indexer({{"abiFallback", "fail"}});
  CHECK_FATAL_ERROR(run, "unknown-abi", "5", "token");
  CAF_CHECK_EQUAL(get_indexed_block(), 4U);
  CAF_CHECK_EQUAL(api->abi_request_count.load(), fetch_count);
}

CAF_TEST(by default a new index starts at the head) {
  add_action_block();
  add_action_block();
  CAF_REQUIRE_EQUAL(run_indexer({{"start.from", ""}}).status, 0);
  CAF_CHECK_EQUAL(consume_stream().retained_events.at(0).block_num, 4U);
}

CAF_TEST_FIXTURE_SCOPE_END()
