// TLS and Unix sockets for the node, its chain API and Redis. socat acts as a reverse proxy for each of them.
#define CAF_SUITE transports
#include <sys/stat.h>

#include <list>

#include "runtime/base/text.hpp"
#include "runtime/net/http.hpp"
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

struct proxies_fixture : indexer_fixture {
  proxies_fixture() {
    produce_blocks(30);
    settings["start.from"] = "2";
    settings["chain.url"] = node.get_api_url();
    settings["reconnect.maxAttempts"] = "1";
    settings["stop.after"] = "31";
  }

  /// Writes a self-signed certificate and its key to `file`, and returns the path.
  std::string create_certificate(const std::string& file, const std::string& ip_address) {
    const auto path = files.get_path(file);
    CAF_REQUIRE_EQUAL(
        run_process({"openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=" + file, "-addext",
                     "subjectAltName=IP:" + ip_address, "-keyout", path + ".key", "-out", path})
            .status,
        0);
    return files.write_file(file, read_file(path) + read_file(path + ".key"));
  }

  /// `reuseaddr` is needed because `find_free_port` can return a port that has sockets in TIME_WAIT.
  void start_proxy(const std::string& listen_address, std::uint16_t port) {
    const std::vector<std::string> command{"socat", "-d", "-d", listen_address + ",fork,reuseaddr",
                                           fmt::format("TCP:127.0.0.1:{}", port)};
    CAF_REQUIRE(proxies.emplace_back(command).wait_for_output("listening on"));
  }

  /// Starts TLS proxies, and returns the `ship.url`, `chain.url` and `redis.url` settings that point to them.
  setting_map start_tls_proxies(const std::string& certificate_path) {
    const auto start_tls_proxy = [&](std::uint16_t upstream_port) {
      const auto port = find_free_port();
      start_proxy(fmt::format("OPENSSL-LISTEN:{},bind=127.0.0.1,verify=0,cert={}", port, certificate_path),
                  upstream_port);
      return fmt::format("://127.0.0.1:{}", port);
    };
    const auto node_address = start_tls_proxy(node.server.get_port());
    return {{"ship.url", "wss" + node_address},
            {"chain.url", "https" + node_address},
            {"redis.url", "rediss" + start_tls_proxy(redis.get_port())}};
  }

  run_result index_with_ca(const std::string& ca_path, const setting_map& urls) {
    return run_windlass({"start", "--config", write_config(urls)}, {"SSL_CERT_FILE=" + ca_path});
  }

  void check_all_published(const run_result& result) {
    CAF_CHECK_EQUAL(result.err, "");
    CAF_CHECK_EQUAL(consume_stream().retained_events.size(), blockchain.get_expected_events(2).size());
    CAF_CHECK_GREATER(redis.call({"ZCARD", keys.abi_fetched}).number, 0);
  }

  std::list<process> proxies;
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_socat, proxies_fixture)

CAF_TEST(all three peers are reached over TLS) {
  const auto trusted_certificate = create_certificate("trusted", "127.0.0.1");
  check_all_published(index_with_ca(trusted_certificate, start_tls_proxies(trusted_certificate)));
}

CAF_TEST(a certificate from another CA or for another host is rejected) {
  const auto wrong_host_certificate = create_certificate("wrong-host", "127.0.0.2");
  for (const auto& certificate_path : {create_certificate("untrusted", "127.0.0.1"), wrong_host_certificate})
    for (const auto& url : start_tls_proxies(certificate_path))
      CHECK_FACTS(index_with_ca(wrong_host_certificate, {url}).err, "TLS", "certificate verify failed");
}

CAF_TEST(a Unix socket path that is too long is reported as the cause) {
  CHECK_COMMAND_FAILED(run_command({"status"}, {{"redis.url", "unix:///" + std::string(107, 'x')}}), "Unix", "path");
}

CAF_TEST(all three peers are reached over Unix sockets) {
  start_proxy("UNIX-LISTEN:" + files.get_path("node"), node.server.get_port());
  start_proxy("UNIX-LISTEN:" + files.get_path("redis"), redis.get_port());
  check_all_published(run_indexer({{"ship.url", "ws+unix://" + files.get_path("node")},
                                   {"chain.url", "unix://" + files.get_path("node")},
                                   {"redis.url", "unix://" + files.get_path("redis")}}));
}

CAF_TEST(host name resolution times out and can be cancelled) {
  // glibc reads this file before any lookup, and opening a FIFO blocks.
  const auto fifo = files.get_path("host.conf");
  CAF_REQUIRE_EQUAL(mkfifo(fifo.c_str(), 0600), 0);
  const std::vector<std::string> blocked_resolver{"RESOLV_HOST_CONF=" + fifo};
  settings["ship.url"] = fmt::format("ws://localhost:{}", node.server.get_port());
  CHECK_FATAL_ERROR(run_windlass({"start", "--config", write_config({{"ship.timeoutMs", "100"}})}, blocked_resolver),
                    "node-unreachable", "localhost", "100");
  CAF_CHECK_EQUAL(run_indexer().status, 0);

  process decoder{{get_program_path("windlass"), "decoder", "--join", fmt::format("localhost:{}", find_free_port())},
                  blocked_resolver};
  CAF_REQUIRE(wait_until([&] {
    const std::filesystem::directory_iterator threads{fmt::format("/proc/{}/task", decoder.get_pid())};
    return std::ranges::distance(threads) >= 3;  // The main, signal and lookup threads.
  }));
  decoder.send_signal(SIGTERM);
  CAF_CHECK_EQUAL(decoder.wait_for_exit(), 0);
  CAF_CHECK_EQUAL(decoder.get_stdout(), "");
}

CAF_TEST(a rejected upgrade reports its status and cause) {
  std::string response;
  const net::server mock{{"127.0.0.1", 0}, [&](net::stream& client, const cancellation_ptr&) {
                           std::string request;
                           while (!request.contains("\r\n\r\n")) {
                             request += client.peek();
                             client.consume(client.peek().size());
                           }
                           client.write(response);
                         }};
  const auto address = fmt::format("127.0.0.1:{}", mock.get_port());
  const std::string host_rejection = R"({"code":400,"message":"Disallowed HTTP HOST header in the request"})";
  struct rejection {
    std::string status, headers, body;
    fact_list cause;
  };
  for (const auto& [status, headers, body, cause] : std::vector<rejection>{
           {"401", "Content-Length: 0\r\n", "", {"password"}},
           {"403", "", "a body that ends with the connection", {"credentials"}},
           {"308", "Location: https://node.test/secret?secret\r\nContent-Length: 0\r\n", "", {"https://node.test:443"}},
           {"404", "Server: nodeos/v1.2.2\r\nContent-Length: 2\r\n", "{}", {"nodeos", "state-history-endpoint"}},
           {"400", "", host_rejection, {"http-validate-host"}},
           {"502", "Content-Length: 100000\r\n", std::string(100'000, 'x'), {"proxy"}},
           {"200", "Content-Length: 0\r\n", "", {"Upgrade"}}}) {
    response = fmt::format("HTTP/1.1 {} Reason\r\n{}\r\n{}", status, headers, body);
    const auto result = run_indexer({{"ship.url", "ws://" + address}});
    CHECK_COMMAND_FAILED(result, "HTTP", status);
    CHECK_FACTS(result.err, cause);
    CAF_CHECK_EQUAL(count_occurrences("secret", result.out + result.err), 0U);
  }
  response = "HTTP/1.1 400 Bad Request\r\n\r\n" + host_rejection;
  CHECK_ERROR(net::send_http_request(model::parse_url("http://" + address, "http"), {"POST", "/v1/chain/get_info"}, {}),
              peer_unreachable, "http-alias", address);
}

CAF_TEST(an ACL denial is an authentication error that names the command) {
  // The commands run in the backlog script, in the lease script and in a transaction.
  for (const std::string denied_command : {"xinfo", "xlen", "hset", "zadd"}) {
    redis.call({"FLUSHALL"});
    redis.call({"XGROUP", "CREATE", keys.stream, "reader", "0", "MKSTREAM"});
    redis.call({"ACL", "SETUSER", "limited", "reset", "on", ">pw", "~*", "+@all", "-" + denied_command});
    const auto result = run_indexer(
        {{"redis.url", fmt::format("redis://limited@127.0.0.1:{}", redis.get_port())}, {"redis.password", "pw"}});
    CAF_CHECK_EQUAL(count_log_events(result.out, "fatal_error", "redis-auth"), 1U);
    CHECK_CONTAINS(to_lowercase(result.err), denied_command);
  }
  redis.call({"ACL", "SETUSER", "limited", "reset", "on", ">pw", "~allowed", "+@all"});
  auto options = redis.get_connection_options();
  options.url.user = "limited";
  options.password = "pw";
  CHECK_ERROR(redis::connection{options}.call({"EVAL", "return redis.call('GET', 'OOM key')", "0"}), redis_auth, "GET");
}

CAF_TEST(only the prefix of an error reply determines its error code) {
  for (const auto& [reply, code] : std::map<std::string, std::string>{
           {"NOGROUP No such key 'ROOM 1' or consumer group 'NOPERM'", "redis-unavailable"},
           {"NOGROUP No such key 'REMOVED x' or consumer group 'WRONGTYPE'", "redis-unavailable"},
           {"NOPERM User OOM has no permissions to run the 'xadd' command", "redis-auth"},
           {"ERR The user executing the script can't run this command or subcommand script: 0a", "redis-auth"},
           {"ERR ACL failure in script: No permissions to access a key script: on @user_script:1.", "redis-auth"},
           {"EXECABORT Transaction discarded because of: NOPERM No permissions to access a key", "redis-auth"},
           {"EXECABORT Transaction discarded because of: OOM command not allowed", "redis-out-of-memory"},
           {"ERR unknown command 'EVAL', with args beginning with: 'OOM ' ", "redis-misconfigured"},
           {"MOVED 3999 127.0.0.1:6381", "redis-misconfigured"}})
    CAF_CHECK_EQUAL(fmt::format("{}: {}", reply, get_error_code(redis::parse_error_reply(reply).kind)),
                    fmt::format("{}: {}", reply, code));
}

CAF_TEST_FIXTURE_SCOPE_END()
