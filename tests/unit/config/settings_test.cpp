#define CAF_SUITE settings
#include <cstdlib>

#include "config/loader.hpp"
#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

constexpr std::string_view required_yaml = "ship: {url: 'ws://node'}\nredis: {url: 'redis://store'}\n";

std::string get_problems(const std::string& yaml) {
  std::string messages;
  for (const auto& problem : config::parse_settings(yaml, "file").problems) messages += problem.message + '\n';
  return messages;
}

/// Appends `lines` to the required settings, so that they start on line 3.
std::string get_extra_line_problems(std::string_view lines) {
  return get_problems(std::string{required_yaml}.append(lines));
}

config::settings parse_valid_yaml(const std::string& yaml) {
  CAF_CHECK_EQUAL(get_problems(yaml), "");
  return config::parse_settings(yaml, "file").values;
}

config::settings parse_extra_lines(std::string_view lines) {
  return parse_valid_yaml(std::string{required_yaml}.append(lines));
}

}  // namespace

CAF_TEST(the defaults match the defaults of parser2) {
  const auto settings = parse_extra_lines("");
  CAF_CHECK_EQUAL(settings.ship.timeout.count(), 10'000);
  CAF_CHECK_EQUAL(settings.decoder_count, 2U);
  CAF_CHECK(settings.backpressure.is_enabled && settings.trim.enabled && !settings.range.irreversible_only);
  CAF_CHECK_EQUAL(settings.backpressure.high_water, 100'000U);
  CAF_CHECK_EQUAL(settings.backpressure.low_water, 50'000U);
  CAF_CHECK_EQUAL(settings.backpressure.poll_interval.count(), 200);
  CAF_CHECK_EQUAL(settings.trim.interval.count(), 60'000);
  CAF_CHECK_EQUAL(settings.reconnect.max_attempts, 10U);
  CAF_CHECK(settings.reconnect.delay_seconds == (std::vector<double>{1, 2, 5, 15, 60}));
  CAF_CHECK(settings.range.from == model::range_options::origin::head);
  CAF_CHECK(settings.get_http_ports().empty() && !settings.cluster.listen);
}

CAF_TEST(every key of a parser2 file takes effect) {
  setenv("NODE_HOST", "node", 1);
  setenv("REDIS_PASSWORD", "secret", 1);
  const auto settings = config::load_settings(get_source_path("config/parser2.yaml"));
  CAF_CHECK_EQUAL(settings.ship.urls.at(0).get_origin(), "ws://node:8080");
  CAF_CHECK_EQUAL(settings.ship.timeout.count(), 15'000);
  CAF_CHECK(settings.should_fetch_abis() && settings.chain.id && settings.handle_signals);
  CAF_CHECK_EQUAL(settings.redis.password, "secret");
  CAF_CHECK_EQUAL(model::parse_redis_database(settings.redis.url), 1U);
  CAF_CHECK_EQUAL(settings.decoder_count, 4U);
  CAF_CHECK(settings.range.from == model::range_options::origin::first);
  CAF_CHECK(settings.publish.contracts == (std::vector<std::string>{"eosio", "eosio.token"}));
  CAF_CHECK_EQUAL(settings.trim.interval.count(), 30'000);
  CAF_CHECK_EQUAL(settings.backpressure.high_water, 200'000U);
  CAF_CHECK_EQUAL(settings.backpressure.low_water, 100'000U);
  CAF_CHECK_EQUAL(settings.backpressure.poll_interval.count(), 250);
  CAF_CHECK_EQUAL(settings.reconnect.max_attempts, 20U);
  CAF_CHECK_EQUAL(settings.reconnect.delay_seconds.back(), 30.0);
  CAF_CHECK_EQUAL(settings.logger.progress_seconds, 60.0);
  CAF_CHECK(settings.logger.live_threshold_blocks == 60U);
  CAF_CHECK_EQUAL(settings.health.lag_threshold_seconds, 60.0);
  CAF_CHECK(settings.get_http_ports() == (std::set<std::uint16_t>{8081, 9090}));
}

CAF_TEST(an invalid setting is reported with its key and line) {
  for (const auto& [lines, problem] : std::map<std::string, fact_list>{
           {"colour: red", {"3", "colour"}},
           {"backpressure:\n  high_water: 5", {"4", "backpressure.high_water", "backpressure.highWater"}},
           {"lease:\n  ttlMs: soon", {"4", "lease.ttlMs", "number"}},
           {"confirmations: 1.5", {"3", "confirmations"}},
           {"irreversibleOnly: [true]", {"3", "irreversibleOnly", "list"}},
           {"health: true", {"3", "health", "map"}},
           {"abiFallback: guess", {"3", "abiFallback", "rpc-current", "fail"}},
           {"deserializer: abieos", {"3", "deserializer", "wharfkit"}},
           {"chain: {url: '${WINDLASS_UNSET}'}", {"3", "chain.url", "WINDLASS_UNSET"}},
           {"chain: {url: 'ws://node'}", {"3", "chain.url", "http://"}},
           {"xtrim:\n  keepEvents: 50000", {"4", "xtrim.keepEvents", "50000", "backpressure.lowWater"}},
           {"backpressure:\n  highWater: 9\n  lowWater: 9",
            {"5", "backpressure.lowWater", "9", "backpressure.highWater"}},
           {"start: {from: 9}\nstop: {after: 8}", {"4", "stop.after", "start.from"}},
           {"workerPool: {maxThreads: 0}", {"workerPool.maxThreads", "0", "cluster.listen"}},
           {"publish: {contracts: [eosio_token]}", {"3", "publish.contracts", "eosio_token"}},
           {"publish: {include: [{table: a, action: b}]}", {"publish.include", "table", "action"}},
           {"publish: {nativeTables: [permissions]}", {"publish.nativeTables", "permissions"}},
           {"confirmations: 1\nconfirmations: 2", {"4", "confirmations", "3"}},
           {"lease:\n\tttlMs: 500", {"4", "tab"}},
           {"confirmations:\xc2\xa0"
            "1",
            {"3", "space"}},
           {"lease: {", {"YAML", "end of map flow not found"}}})
    CHECK_FACTS(get_extra_line_problems(lines), problem);
  CHECK_FACTS(get_problems("lease: {ttlMs: 500}"), "ship.url");
  CHECK_FACTS(get_problems("- a list"), "YAML", "map");
}

CAF_TEST(only validate rejects settings with which a new index cannot start) {
  const auto get_validate_problems = [](const std::string& yaml) {
    CAF_CHECK_EQUAL(get_problems(yaml), "");
    std::string messages;
    for (const auto& problem : config::parse_settings(yaml, "file", config::check_scope::new_index).problems)
      messages += problem.message + '\n';
    return messages;
  };
  const std::string urls{required_yaml};
  for (const auto& [lines, problem] : std::map<std::string, fact_list>{
           {"", {"start.from", "head", "no-abi-source", "chain.url"}},
           {"start: {from: 5000}", {"3", "start.from", "5000"}},
           {"chain: {url: 'http://node'}\nabiFallback: fail", {"abiFallback: rpc-current"}},
           {"abiFallback: fail", {"chain.url", "abiFallback: rpc-current"}},
           {"chain: {url: 'unix:///" + std::string(107, 'x') + "'}", {"3", "chain.url", "108"}},
           {"cluster: {listen: '127.0.0.1:9090'}\nhealth: {enabled: true}", {"3", "cluster.listen", "9090"}}})
    CHECK_FACTS(get_validate_problems(urls + lines), problem);
  // Only the missing settings are recommended.
  CAF_CHECK(!has_facts(get_validate_problems(urls), {"abiFallback: rpc-current"}));
  CAF_CHECK(!has_facts(get_validate_problems(urls + "chain: {url: 'http://node'}\nabiFallback: fail"), {"chain.url"}));
  for (const auto* lines : {"chain: {url: 'http://node'}", "start: {from: first}\nabiFallback: fail", "start.from: 2",
                            "start.from: first\ncluster.listen: 127.0.0.1:9090"})
    CAF_CHECK_EQUAL(get_validate_problems(urls + lines), "");

  const temporary_directory files;
  CHECK_COMMAND_FAILED(run_windlass({"validate", files.write_file("minimal.yaml", urls)}), "no-abi-source");
}

CAF_TEST(an API address other than loopback requires tokens and TLS) {
  const auto defaults = parse_extra_lines("").api;
  CAF_CHECK_EQUAL(defaults.listen.str(), "127.0.0.1:9080");
  CAF_CHECK(defaults.tokens.empty() && defaults.allowed_origins.empty() && !defaults.is_behind_tls_proxy);
  for (const auto& [lines, problem] : std::map<std::string, fact_list>{
           {"api: {listen: '0.0.0.0:80', tls: {cert: c, key: k}}", {"3", "api.listen", "api.tokens"}},
           {"api: {listen: '[::]:80', tokens: a}", {"api.listen", "api.tls.cert", "api.behindTlsProxy"}},
           {"api: {behindTlsProxy: true, tokens: []}", {"api.behindTlsProxy", "api.tokens"}},
           {"api: {tls: {cert: c}}", {"api.tls", "key"}},
           {"api: {listen: '9080'}", {"api.listen", "HOST:PORT"}},
           {"api: {tokens: [$API_TOKEN]}", {"api.tokens", "NAME"}},
           {"api: {tokens: [a, '']}", {"api.tokens", "empty"}},
           {"api: {allowedOrigins: ['https://app.example/']}", {"api.allowedOrigins", "path"}},
           {"api: {allowedOrigins: '*'}", {"api.allowedOrigins", "wildcard"}},
           {"api: {maxConnections: 4097}", {"api.maxConnections", "4096"}}})
    CHECK_FACTS(get_extra_line_problems(lines), problem);
  const auto token_problems = get_extra_line_problems("api: {tokens: ['hunter2 x']}");
  CAF_CHECK(has_facts(token_problems, {"api.tokens"}) && !token_problems.contains("hunter2"));

  const auto api = parse_extra_lines(
                       "api: {listen: '[::]:0', tokens: [a, b], behindTlsProxy: true, "
                       "allowedOrigins: ['HTTPS://App.example:443', 'http://app.example:443']}")
                       .api;
  CAF_CHECK_EQUAL(api.listen.str(), "[::]:0");
  CAF_CHECK(api.tokens == (std::vector<std::string>{"a", "b"}));
  CAF_CHECK(api.allowed_origins == (std::vector<std::string>{"https://app.example", "http://app.example:443"}));

  // The indexer shares the file, but does not need to read the key.
  const std::string missing_files = "start.from: first\napi.tls: {cert: missing.pem, key: missing.key}";
  CAF_CHECK(parse_extra_lines(missing_files).api.uses_tls());
  const temporary_directory files;
  const auto path = files.write_file("api.yaml", std::string{required_yaml} + missing_files);
  CHECK_COMMAND_FAILED(run_windlass({"validate", path}), "api.tls", "missing.pem");
}

CAF_TEST(parsing tolerates differences in line endings and case and whitespace and quoting) {
  const auto settings = parse_valid_yaml(
      "\xef\xbb\xbf---\r\nship:\r\n  url: ' WS://node:8080 '\r\nredis:\r\n  url: redis://store  \r\n"
      "irreversibleOnly: TRUE\r\nabiFallback: Fail\r\nlease: {ttlMs: '1500'}\r\npublish: {contracts: EOSIO.Token}\r\n"
      "start:\r\nreconnect: {backoffSeconds: 0.5}");
  CAF_CHECK_EQUAL(settings.ship.urls.at(0).get_origin(), "ws://node:8080");
  CAF_CHECK(settings.range.irreversible_only && settings.abi_fallback_mode == config::abi_fallback::fail);
  CAF_CHECK_EQUAL(settings.lease_ttl.count(), 1500);
  CAF_CHECK_EQUAL(settings.publish.contracts.at(0), "eosio.token");
  CAF_CHECK_EQUAL(settings.reconnect.delay_seconds.at(0), 0.5);
  CAF_CHECK_EQUAL(
      parse_valid_yaml("# Old Mac\rship.url: ws://n\rredis.url: redis://r\rconfirmations: 2").range.confirmations, 2U);
}

CAF_TEST(a literal password in a URL is rejected and one from the environment is used verbatim) {
  for (const std::string scheme : {"redis", "rediss"}) {
    const auto problems =
        config::parse_settings("ship.url: ws://n\nredis.url: " + scheme + "://:hunter2@store", "").problems;
    CAF_REQUIRE(!problems.empty());
    CAF_CHECK(problems[0].kind == error_kind::literal_password);
    CAF_CHECK_EQUAL(problems[0].message.find("hunter2"), std::string::npos);
  }
  setenv("PW", "p@ss/w#rd?", 1);
  CAF_CHECK_EQUAL(parse_valid_yaml("ship.url: ws://n\nredis.url: redis://me:${PW}@store").redis.url.password,
                  "p@ss/w#rd?");
}

CAF_TEST(an oversized or deeply nested or missing file is rejected) {
  const temporary_directory files;
  const auto huge = files.write_file("huge", std::string(limits::config_bytes + 1, '#'));
  CHECK_ERROR(config::load_settings(huge), invalid_config, std::to_string(limits::config_bytes));
  CHECK_ERROR(config::load_settings(files.write_file("deep", "a: " + std::string(500'000, '['))), invalid_config,
              "YAML");
  CHECK_ERROR(config::load_settings(files.get_path("missing")), invalid_config, "No such file");
}
