// What `windlass serve` rejects: invalid input, missing credentials, and clients past a limit or a timeout.
#define CAF_SUITE api_access
#include <cstdlib>
#include <list>

#include "tests/support/api_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

struct access_fixture : indexer_fixture {
  /// With the chain id, a client receives batches although there is no index.
  access_fixture() { settings["chain.id"] = keys.chain_id_hex; }
};

std::string make_filter_list(std::size_t count) {
  std::string list = R"("filters":[{"kind":"block"})";
  for (std::size_t i = 1; i < count; ++i) list += R"(,{"kind":"block"})";
  return list + ']';
}

}  // namespace

CAF_TEST_FIXTURE_SCOPE(access_control, access_fixture)

CAF_TEST(an invalid field gets an error that names it) {
  const api_server server{*this};
  const auto long_text = '"' + std::string(129, 'a') + '"';
  for (const auto& [fields, facts] : std::map<std::string, fact_list>{
           {R"("colour":null)", {"colour"}},
           {R"("job":"a","job":"b")", {"job", "twice"}},
           {R"("job":"a:b")", {"job", "letters"}},
           {R"("job":)" + long_text, {"job", "128"}},
           {R"("subscriptionId":)" + long_text, {"subscriptionId", "128"}},
           {R"("subscriptionId":"")", {"subscriptionId", "empty"}},
           {R"("subscriptionId":"a\nb")", {"subscriptionId", "control"}},
           {R"("token":7)", {"token", "string"}},
           {R"("cursor":7)", {"cursor", "string"}},
           {R"("from":"7")", {"from", "oldest"}},
           {R"("from":-1)", {"from"}},
           {R"("from":4294967295)", {"from"}},
           {R"("finality":"final")", {"finality", "irreversible"}},
           {R"("filters":{})", {"filters", "array"}},
           {R"("filters":[{}])", {"kind"}},
           {R"("filters":[{"kind":"action","contract":"a"}])", {"contract"}},
           {R"("filters":[{"kind":"action","table":"a"}])", {"action", "table"}},
           {R"("filters":[{"kind":"action","account":"Alice"}])", {"account", "Alice"}},
           {R"("filters":[{"kind":"action","data":{"to":["a"]}}])", {"data", "to"}},
           {R"("filters":[{"kind":"action","data":{"a":1,"b":1,"c":1,"d":1,"e":1,"f":1,"g":1,"h":1,"i":1}}])",
            {"data", "8"}},
           {make_filter_list(limits::api_filters + 1), {"filters", "1000"}},
           {R"("filters":)" + std::string(50'000, '[') + std::string(50'000, ']'), {"nested"}}}) {
    const auto error = server.subscribe(fields).read_error();
    CHECK_FACTS(error, "invalid-message");
    CHECK_FACTS(error, facts);
  }
  CHECK_FACTS(server.subscribe(R"("cursor":"AAAA")").read_error(), "cursor-invalid");
  CAF_CHECK_EQUAL(server.subscribe(make_filter_list(limits::api_filters)).read_message().type, "events");
}

CAF_TEST(an invalid frame or message order gets an error before the close frame) {
  struct invalid_frame {
    api_client::frame_type type;
    std::string payload;
    std::string_view fact, close_status;
  };
  const api_server server{*this};
  for (const auto& [type, payload, fact, close_status] : std::vector<invalid_frame>{
           {api_client::text_frame, "{", "JSON", "1008"},
           {api_client::text_frame, "", "JSON", "1008"},
           {api_client::text_frame, "[]", "object", "1008"},
           {api_client::text_frame, R"({"type":"ack","cursor":"a"})", "subscribe", "1008"},
           {api_client::text_frame, "\"\xff\"", "UTF-8", "1007"},
           {api_client::binary_frame, R"({"type":"subscribe"})", "binary", "1003"},
           {api_client::reserved_frame, "", "opcode", "1002"},
           // It exceeds the socket buffers, so the client is still writing when the server responds.
           {api_client::text_frame, std::string(16 * limits::mib, ' '), "262144", "1009"}}) {
    api_client client{server.url};
    client.send_frame(type, payload);
    const auto error = client.read_message();
    CAF_CHECK_EQUAL(error.code, "invalid-message");
    CHECK_FACTS(error.error_text, fact);
    CAF_CHECK_EQUAL(client.read_message().code, std::string{close_status});
  }

  for (const auto& [message, facts] :
       std::map<std::string, fact_list>{{R"({"type":"subscribe"})", {"invalid-message", "once"}},
                                        {R"({"type":"ack"})", {"invalid-message", "cursor"}},
                                        {R"({"type":"ack","cursor":"a","extra":1})", {"invalid-message", "extra"}},
                                        {R"({"type":"ack","cursor":"a"})", {"cursor-invalid"}}}) {
    auto client = server.subscribe();
    client.send_frame(api_client::text_frame, message);
    CHECK_FACTS(client.read_error(), facts);
  }

  // A message of exactly the maximum size is valid, also in fragments with a ping in between.
  const std::string subscribe_message = R"({"type":"subscribe"})";
  api_client client{server.url};
  client.send_frame(api_client::first_text_fragment, subscribe_message);
  client.send_frame(api_client::ping_frame, "probe");
  client.send_frame(api_client::last_fragment, std::string(limits::api_message_bytes - subscribe_message.size(), ' '));
  CAF_CHECK_EQUAL(client.read_message().type, "events");
  CAF_CHECK_EQUAL(client.last_pong, "probe");
}

CAF_TEST(tokens and origins are checked over TLS) {
  const auto cert = files.get_path("cert.pem");
  const auto key = files.get_path("key.pem");
  CAF_REQUIRE_EQUAL(run_process({"openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=api",
                                 "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert})
                        .status,
                    0);
  setenv("SSL_CERT_FILE", cert.c_str(), 1);
  produce_blocks(200);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  const api_server server{*this,
                          {{"api.tokens", "[first-secret, second-secret]"},
                           {"api.tls.cert", cert},
                           {"api.tls.key", key},
                           {"api.allowedOrigins", "https://app.example"}}};
  CAF_REQUIRE(server.url.uses_tls);

  // Nothing is revealed about the other fields.
  for (const auto* fields : {"", R"("token":"")", R"("token":"first-secre")", R"("token":"first-secret2")",
                             R"("job":"unknown")", R"("cursor":"a")", R"("subscriptionId":"a","colour":1)"})
    CHECK_FACTS(server.subscribe(fields).read_error(), "unauthorized");
  CAF_CHECK_EQUAL(redis.call({"EXISTS", keys.get_subscriptions_key()}).number, 0);
  CAF_CHECK_EQUAL(server.subscribe(R"("token":"second-secret","from":1)").read_events(blockchain.get_expected_events()),
                  "");
  constexpr std::string_view bearer = "Authorization: Bearer first-secret\r\n";
  api_client browser{server.url, fmt::format("Origin: https://app.example\r\n{}", bearer)};
  browser.subscribe();
  CAF_CHECK_EQUAL(browser.read_message().type, "events");
  for (const auto* origin : {"https://app.example.net", "http://app.example", "null", ""})
    CHECK_ERROR(api_client(server.url, fmt::format("Origin: {}\r\n{}", origin, bearer)), refused, "403");

  CHECK_CONTAINS(server.send_get_request("/metrics"), "HTTP/1.1 401");
  CHECK_CONTAINS(server.send_get_request("/metrics", "Authorization: Bearer other\r\n"), "HTTP/1.1 401");
  CHECK_CONTAINS(server.send_get_request("/health"), "HTTP/1.1 200");
  CHECK_CONTAINS(server.send_get_request("/v1/events"), "HTTP/1.1 426");
  CHECK_CONTAINS(server.send_get_request("/v2/events"), "HTTP/1.1 404");
  CHECK_CONTAINS(server.send_get_request("/health", "Cookie: " + std::string(9000, 'a') + "\r\n"), "HTTP/1.1 431");
  const auto metrics = server.send_get_request("/metrics", bearer);
  CHECK_CONTAINS(metrics, "windlass_api_connections_rejected_total{code=\"unauthorized\"} 7\n");
  CHECK_CONTAINS(metrics, "windlass_api_connections_rejected_total{code=\"forbidden-origin\"} 4\n");
  CAF_CHECK(server.serve.wait_for_log_event("api_client_rejected", "forbidden-origin"));
  CAF_CHECK(!(metrics + server.serve.get_output()).contains("-secre"));
}

CAF_TEST(an error of Redis is logged but not revealed to the client) {
  redis.call({"CONFIG", "SET", "requirepass", "hunter2"});
  const api_server server{*this};
  CHECK_ERROR(api_client(server.url, "Origin: http://localhost\r\n"), refused, "403");
  const auto error = server.subscribe().read_error();
  CHECK_FACTS(error, "redis-auth");
  CAF_CHECK(!error.contains("NOAUTH") && !error.contains(std::to_string(redis.get_port())));
  CAF_CHECK(server.serve.wait_for_log_event("api_client_disconnected", "redis-auth", {"NOAUTH"}));
}

CAF_TEST(a full server rejects new clients and idle sockets do not lock them out) {
  // The idle sockets would need three times the available file descriptors. UBSan aborts if it cannot open a pipe, so a
  // sanitized server has just enough of them.
  const api_server server{*this,
                          {{"api.maxConnections", "2"}, {"api.timeoutMs", "600000"}},
                          is_sanitized ? "ulimit -n 600 &&" : "ulimit -n 128 &&"};
  auto first_client = server.subscribe();
  CAF_CHECK_EQUAL(first_client.read_message().type, "events");
  api_client unsubscribed_client{server.url};
  std::list<net::stream> idle_sockets;
  for (int i = 0; i < 200; ++i) idle_sockets.emplace_back(server.url, net::stream_options{});
  CHECK_FACTS(unsubscribed_client.read_error(), "too-many-connections");
  auto second_client = server.subscribe();
  CAF_CHECK_EQUAL(second_client.read_message().type, "events");
  CHECK_FACTS(server.subscribe().read_error(), "too-many-connections", "2");
  CAF_CHECK(server.wait_for_metric(R"(connections{state="streaming"})", 2));
  first_client.close();
  CAF_CHECK_EQUAL(server.subscribe().read_message().type, "events");
}

CAF_TEST(the number of open jobs is limited and several chains need a chain id) {
  produce_blocks(20);
  const api_server server{*this, {{"api.timeoutMs", "600000"}}};
  std::list<api_client> clients;  // They do not acknowledge, so they stay connected after the end of their job.
  for (int job = 1; job <= 9; ++job) {
    CAF_REQUIRE_EQUAL(run_command({"backfill", "--from", "1", "--to", "5", "--job", std::to_string(job)}).status, 0);
    if (job == 9) break;
    clients.push_back(server.subscribe(fmt::format(R"("job":"{}","from":1)", job)));
    CAF_CHECK_EQUAL(clients.back().read_message().type, "events");
  }
  CHECK_FACTS(server.subscribe(R"("job":"9")").read_error(), "too-many-connections", "8");
  CAF_CHECK_EQUAL(server.subscribe().read_message().type, "events");
  clients.front().close();
  CAF_CHECK_EQUAL(server.subscribe(R"("job":"9")").read_message().type, "events");

  redis.call({"HSET", redis::key_set{"", compute_sha256("another chain")}.sync, "block_num", "1"});
  const api_server ambiguous_server{*this, {{"chain.id", ""}}};
  CHECK_FACTS(ambiguous_server.subscribe().read_error(), "refused", "chain.id");
}

#ifndef __SANITIZE_ADDRESS__  // UBSan aborts if it cannot open a pipe.
CAF_TEST(the server recovers after it has run out of file descriptors) {
  const api_server server{*this, {}, "ulimit -n 64 &&"};
  {
    std::list<api_client> clients;
    // Each standby has a connection to Redis.
    redis.call({"SET", keys.get_lock_key("busy"), "other"});
    std::list<net::stream> idle_sockets;
    for (std::size_t count = 1; count <= 13; ++count) {
      clients.push_back(server.subscribe(R"("subscriptionId":"busy")"));
      CAF_REQUIRE(server.wait_for_metric(R"(connections{state="starting"})", count));
    }
    for (int i = 0; i < 14; ++i) idle_sockets.emplace_back(server.url, net::stream_options{});
    const auto directory = fmt::format("/proc/{}/fd", server.serve.get_pid());
    CAF_CHECK(wait_until([&] { return std::ranges::distance(std::filesystem::directory_iterator{directory}) == 64; }));
  }
  CAF_CHECK(server.wait_for_metric(R"(connections{state="starting"})", 0));
  CAF_CHECK(server.wait_for_metric(R"(connections{state="handshake"})", 1));
  CAF_CHECK_EQUAL(server.subscribe().read_message().type, "events");
}
#endif

CAF_TEST(silent and trickling clients time out and a client that answers pings does not) {
  const api_server server{*this, {{"api.timeoutMs", "1800"}}};
  auto silent_client = server.subscribe();
  silent_client.answers_pings = false;
  api_client unsubscribed_client{server.url};
  net::stream trickling_socket{server.url, {}};
  trickling_socket.write("GET /v1/events HTTP/1.1\r\nCookie: ");
  CAF_CHECK(wait_until([&] {
    ignore_errors([&] { trickling_socket.write("a"); });
    return get_log_messages(server.serve.get_stdout(), "api_client_rejected", "timeout").size() == 2;
  }));
  CHECK_FACTS(unsubscribed_client.read_error(), "timeout", "subscribe", "600");

  auto responsive_client = server.subscribe();
  for (int heartbeat_count = 0; heartbeat_count < 3; ++heartbeat_count)
    CAF_CHECK_EQUAL(responsive_client.read_message().type, "events");
  CHECK_FACTS(silent_client.read_error(), "timeout", "1800");
}

CAF_TEST(a client that does not read times out and loses its lock) {
  // The event exceeds the socket buffers, so the write blocks.
  produce_blocks(2);
  blockchain.add_block(
      {.rows = {{.code = "delta"_n, .table = "blob"_n, .key = 1, .value = std::string(6 * limits::mib, 'x')}}});
  produce_blocks(1);
  CAF_REQUIRE_EQUAL(run_indexer().status, 0);
  const api_server server{*this, {{"api.timeoutMs", "1500"}, {"lease.ttlMs", "600000"}}};
  const auto blocked_client = server.subscribe(R"("subscriptionId":"blocked")");
  CAF_CHECK(server.serve.wait_for_log_event("api_client_disconnected", "timeout", {"read", "1500"}));
  CAF_CHECK_EQUAL(redis.call({"EXISTS", keys.get_lock_key("blocked")}).number, 0);
}

CAF_TEST_FIXTURE_SCOPE_END()
