#include "config/loader.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <ranges>
#include <system_error>

#include "config/api_settings.hpp"
#include "config/startup_check.hpp"
#include "config/value.hpp"
#include "runtime/base/name.hpp"
#include "runtime/decoder/filter.hpp"
#include "runtime/net/mutual_tls.hpp"
#include "runtime/ship/protocol.hpp"

namespace windlass::config {
namespace {

constexpr double seconds_per_year = 365 * 24 * 3600.0;
constexpr std::uint32_t max_block_num = UINT32_MAX - 1 - limits::confirmations;
constexpr std::uint64_t max_count = 1'000'000'000'000'000;

log::level parse_log_level(const value& input) {
  return input.parse_enum<log::level>({"trace", "debug", "info", "warn", "error"});
}

digest parse_chain_id(const value& input) {
  const auto id = parse_digest(trim_whitespace(input.get_text()));
  if (!id) value::reject("must be 64 hex digits");
  return id.value_or(digest{});
}

model::url parse_ship_url(const value& input) {
  return input.parse_url("ws");
}

double parse_seconds(const value& input) {
  return input.parse_double(0, seconds_per_year);
}

void read_redis_url(settings& output, const value& input) {
  if (input.has_literal_password())
    throw operation_error{
        error_kind::literal_password,
        "contains a password. Replace it with ${{VARIABLE}}, and set that variable in the environment"};
  output.redis.url = input.parse_url("redis");
  model::parse_redis_database(output.redis.url);
}

void read_start(settings& output, const value& input) {
  using origin = model::range_options::origin;
  const auto keyword = to_lowercase(trim_whitespace(input.get_text()));
  const auto number = parse_number<std::uint32_t>(keyword);
  if (keyword != "head" && keyword != "first" && !number) value::reject("must be head, first or a block number");
  output.range.from_block = number.value_or(0);
  output.range.from = keyword == "head" ? origin::head : output.range.from_block == 0 ? origin::first : origin::block;
}

std::string parse_name_pattern(const value& input) {
  auto pattern = to_lowercase(trim_whitespace(input.get_text()));
  auto literal_text = pattern;
  std::erase(literal_text, '*');
  if (pattern.empty() || !parse_name(literal_text))
    value::reject(fmt::format("lists '{:.40}', which is not a name: up to 12 of a-z, 1-5 and '.', with * as a wildcard",
                              pattern));
  return pattern;
}

model::filter_rule parse_rule(const value& input) {
  if (input.get_node().IsScalar()) return {.contract = {parse_name_pattern(input)}};
  model::filter_rule rule;
  const std::map<std::string, std::vector<std::string>*> fields{{"contract", &rule.contract},
                                                                {"action", &rule.action},
                                                                {"table", &rule.table},
                                                                {"receiver", &rule.receiver},
                                                                {"actor", &rule.actor}};
  if (!input.get_node().IsMap() || input.get_node().size() == 0)
    value::reject("has a rule that is neither a contract nor a map of patterns");
  for (const auto& item : input.get_node()) {
    const auto field = fields.find(item.first.Scalar());
    if (field == fields.end())
      value::reject(
          fmt::format("has the unknown key '{:.40}': a rule accepts contract, action, table, receiver and actor",
                      item.first.Scalar()));
    *field->second = value{item.second}.parse_list(parse_name_pattern);
    if (field->second->empty()) value::reject(fmt::format("has a rule with an empty {}", field->first));
  }
  if (!rule.table.empty() && !(rule.action.empty() && rule.receiver.empty() && rule.actor.empty()))
    value::reject("has a rule with both table and action, receiver or actor, which nothing can match. Write two rules");
  return rule;
}

std::vector<std::string> parse_native_tables(const value& input) {
  auto patterns = input.parse_list([](const value& item) { return to_lowercase(trim_whitespace(item.get_text())); });
  if (patterns.size() == 1 && (patterns[0] == "all" || patterns[0] == "true")) return {"*"};
  if (patterns.size() == 1 && (patterns[0] == "none" || patterns[0] == "false")) return {};
  for (const auto& pattern : patterns)
    if (std::ranges::none_of(ship::get_native_table_names(),
                             [&](auto table) { return decoder::matches_wildcards(pattern, table); }))
      value::reject(
          fmt::format("lists '{:.40}', which is not a native table. It accepts all, none or a list", pattern));
  return patterns;
}

template <class Read>
auto parse_nonempty_list(const value& input, Read read_item) {
  auto items = input.parse_list(read_item);
  if (items.empty()) value::reject("must not be empty");
  return items;
}

struct setting {
  std::string_view key;
  void (*read)(settings& output, const value& input);
};

// clang-format off
#define SETTING(key, ...) setting{key, []([[maybe_unused]] settings& output, const value& input) { __VA_ARGS__; }}
constexpr std::array schema{
    SETTING("ship.url", output.ship.urls = parse_nonempty_list(input, parse_ship_url)),
    SETTING("ship.timeoutMs", output.ship.timeout = input.parse_duration()),
    SETTING("chain.url", output.chain.url = input.parse_url("http")),
    SETTING("chain.id", output.chain.id = parse_chain_id(input)),
    SETTING("chain.environmentId", output.chain.environment_id = input.get_text()),
    SETTING("redis.url", read_redis_url(output, input)),
    SETTING("redis.password", output.redis.password = input.get_text()),
    SETTING("redis.keyPrefix", output.redis.key_prefix = input.get_text()),
    SETTING("redis.timeoutMs", output.redis.timeout = input.parse_duration()),
    SETTING("start.from", read_start(output, input)),
    SETTING("stop.after", output.range.stop_after = input.parse_integer<std::uint32_t>(1, max_block_num)),
    SETTING("irreversibleOnly", output.range.irreversible_only = input.parse_bool()),
    SETTING("confirmations", output.range.confirmations = input.parse_integer<std::uint32_t>(0, limits::confirmations)),
    SETTING("abiFallback", output.abi_fallback_mode = input.parse_enum<abi_fallback>({"rpc-current", "fail"})),
    SETTING("deserializer", input.parse_choice({"wharfkit"})),
    SETTING("workerPool.maxThreads",
            output.decoder_count = input.parse_integer<std::uint32_t>(0, limits::decoders_per_host)),
    SETTING("publish.contracts", output.publish.contracts = input.parse_list(parse_name_pattern)),
    SETTING("publish.include", output.publish.include = input.parse_list(parse_rule)),
    SETTING("publish.exclude", output.publish.exclude = input.parse_list(parse_rule)),
    SETTING("publish.notifications", output.publish.includes_notifications = input.parse_bool()),
    SETTING("publish.nativeTables", output.publish.native_tables = parse_native_tables(input)),
    SETTING("publish.blockEvents", output.publish.includes_block_events = input.parse_bool()),
    SETTING("stream.format", output.publish.format = input.parse_enum<model::stream_format>({"json", "msgpack"})),
    SETTING("stream.numberFormat",
            output.number_format = input.parse_enum<model::number_format>({"typed", "wharfkit"})),
    SETTING("backpressure.enabled", output.backpressure.is_enabled = input.parse_bool()),
    SETTING("backpressure.highWater",
            output.backpressure.high_water = input.parse_integer<std::uint64_t>(1, max_count)),
    SETTING("backpressure.lowWater", output.backpressure.low_water = input.parse_integer<std::uint64_t>(0, max_count)),
    SETTING("backpressure.maxBytes", output.backpressure.max_bytes = input.parse_integer<std::uint64_t>(1, max_count)),
    SETTING("backpressure.pollMs", output.backpressure.poll_interval = input.parse_duration()),
    SETTING("xtrim.enabled", output.trim.enabled = input.parse_bool()),
    SETTING("xtrim.intervalMs", output.trim.interval = input.parse_duration()),
    SETTING("xtrim.keepEvents", output.backpressure.keep_event_count = input.parse_integer<std::uint64_t>(0, max_count)),
    SETTING("reconnect.maxAttempts", output.reconnect.max_attempts = input.parse_integer<std::uint32_t>()),
    SETTING("reconnect.backoffSeconds",
            output.reconnect.delay_seconds = parse_nonempty_list(input, parse_seconds)),
    SETTING("lease.ttlMs", output.lease_ttl = input.parse_duration(100)),
    SETTING("noSignalHandlers", output.handle_signals = !input.parse_bool()),
    SETTING("logger.level", output.logger.level = parse_log_level(input)),
    SETTING("logger.pretty", output.logger.pretty = input.parse_bool()),
    SETTING("logger.progressSeconds", output.logger.progress_seconds = parse_seconds(input)),
    SETTING("logger.liveThresholdBlocks", output.logger.live_threshold_blocks = input.parse_integer<std::uint32_t>()),
    SETTING("http.host", output.http_host = trim_whitespace(input.get_text())),
    SETTING("health.enabled", output.health.enabled = input.parse_bool()),
    SETTING("health.port", output.health.port = input.parse_integer<std::uint16_t>()),
    SETTING("health.lagThresholdSeconds",
            output.health.lag_threshold_seconds = input.parse_double(0, 100 * seconds_per_year)),
    SETTING("metrics.enabled", output.metrics.enabled = input.parse_bool()),
    SETTING("metrics.port", output.metrics.port = input.parse_integer<std::uint16_t>()),
    SETTING("cluster.listen", output.cluster.listen = model::parse_host_port(input.get_text())),
    SETTING("cluster.tls.cert", output.cluster.tls.cert = input.get_text()),
    SETTING("cluster.tls.key", output.cluster.tls.key = input.get_text()),
    SETTING("cluster.tls.ca", output.cluster.tls.ca = input.get_text()),
    SETTING("api.listen", output.api.listen = parse_listen_address(input)),
    SETTING("api.tokens", output.api.tokens = input.parse_list(parse_api_token)),
    SETTING("api.tls.cert", output.api.tls_cert_path = input.get_text()),
    SETTING("api.tls.key", output.api.tls_key_path = input.get_text()),
    SETTING("api.behindTlsProxy", output.api.is_behind_tls_proxy = input.parse_bool()),
    SETTING("api.allowedOrigins", output.api.allowed_origins = input.parse_list(parse_origin)),
    SETTING("api.maxConnections",
            output.api.max_connections = input.parse_integer<std::size_t>(1, limits::api_connections)),
    SETTING("api.timeoutMs", output.api.timeout = input.parse_duration(300)),
};
// clang-format on

/// Returns `key` in lowercase and without separators, to find the setting that a misspelled key refers to.
std::string normalize_key(std::string_view key) {
  auto normalized_key = to_lowercase(key);
  std::erase_if(normalized_key, [](char c) { return c == '_' || c == '-' || c == ' '; });
  return normalized_key;
}

std::string suggest_key(const std::string& section, const std::string& unknown_key) {
  std::string siblings;
  for (const auto& definition : schema) {
    if (!definition.key.starts_with(section)) continue;
    const std::string sibling{split_text(definition.key.substr(section.size()), '.')[0]};
    if (normalize_key(sibling) == normalize_key(unknown_key))
      return fmt::format("Did you mean {}{}?", section, sibling);
    if (!siblings.ends_with(", " + sibling)) siblings += ", " + sibling;
  }
  return "Valid keys at this level: " + siblings.substr(2);
}

class settings_reader {
 public:
  settings_reader(const std::string& source_name, check_scope scope) : source_name_{source_name}, scope_{scope} {
    const auto get_variable = [](const char* name) {
      return std::getenv(name) == nullptr ? "" : std::string{std::getenv(name)};
    };
    ignore_errors([&] { result_.values.logger.level = parse_log_level(value{YAML::Node{get_variable("LOG_LEVEL")}}); });
    result_.values.logger.pretty = get_variable("NODE_ENV") == "development" || isatty(STDOUT_FILENO) != 0;
  }

  load_result read(std::string yaml) {
    if (!yaml.contains('\n')) std::ranges::replace(yaml, '\r', '\n');  // yaml-cpp needs line feeds.
    try {
      auto documents = YAML::LoadAll(yaml);
      std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
      if (documents.size() != 1 || !documents[0].IsMap()) {
        add_problem(0, {error_kind::invalid_config, "must be one YAML map of settings, with ship.url and redis.url"});
      } else {
        read_section(documents[0], "");
        check_consistency();
      }
    } catch (const YAML::Exception& error) {
      add_problem(error.mark.line + 1, {error_kind::invalid_config, "not valid YAML: {}", error.msg});
    }
    if (!result_.problems.empty()) report_invalid_whitespace(yaml);
    return std::move(result_);
  }

 private:
  /// Reports the first character that looks like a space in an editor but is not a space in YAML.
  void report_invalid_whitespace(std::string_view yaml) {
    int line_number = 0;
    for (const auto line : split_text(yaml, '\n')) {
      ++line_number;
      if (line.substr(0, line.find_first_not_of(" \t")).contains('\t'))
        return add_problem(line_number,
                           {error_kind::invalid_config, "is indented with a tab, but YAML allows only spaces"});
      if (line.contains("\xc2\xa0"))
        return add_problem(
            line_number, {error_kind::invalid_config, "has a no-break space, which YAML does not treat as whitespace"});
    }
  }
  void read_section(const YAML::Node& map, const std::string& section) {
    for (const auto& item : map) {
      const auto key = section + item.first.Scalar();
      const auto line = item.first.Mark().line + 1;
      const auto* const definition = std::ranges::find(schema, key, &setting::key);
      const bool is_section =
          std::ranges::any_of(schema, [&](const setting& candidate) { return candidate.key.starts_with(key + '.'); });
      const auto result = try_invoke([&] {
        if (definition == schema.end() && !is_section)
          value::reject("is not a setting. " + suggest_key(section, item.first.Scalar()));
        if (item.second.IsNull()) return;
        const auto [entry, is_new] = key_lines_.emplace(key, line);
        if (!is_new) value::reject(fmt::format("is already set on line {}", entry->second));
        if (is_section && !item.second.IsMap()) value::reject("must be a map of settings");
        if (is_section)
          read_section(item.second, key + '.');
        else
          definition->read(result_.values, value{item.second});
      });
      if (!result) add_problem(line, {result.error().kind, "{:.80} {}", key, result.error().message});
    }
  }

  void check_consistency() {
    const auto& values = result_.values;
    const auto require = [&](bool condition, const std::string& key, std::string_view problem) {
      const auto line = key_lines_.contains(key) ? key_lines_[key] : key_lines_[std::string{split_text(key, '.')[0]}];
      if (!condition) add_problem(line, {error_kind::invalid_config, "{} {}", key, problem});
    };
    require(key_lines_.contains("ship.url"), "ship.url", "is required");
    require(key_lines_.contains("redis.url"), "redis.url", "is required");
    if (!result_.problems.empty()) return;

    require(values.backpressure.low_water < values.backpressure.high_water, "backpressure.lowWater",
            fmt::format("({}) must be below backpressure.highWater ({})", values.backpressure.low_water,
                        values.backpressure.high_water));
    require(values.backpressure.keep_event_count < std::max<std::uint64_t>(values.backpressure.low_water, 1),
            "xtrim.keepEvents",
            fmt::format("({}) must be below backpressure.lowWater ({})", values.backpressure.keep_event_count,
                        values.backpressure.low_water));
    require(values.range.stop_after.value_or(UINT32_MAX) >= values.range.from_block, "stop.after",
            "must not be below start.from");
    require(values.decoder_count > 0 || values.cluster.listen, "workerPool.maxThreads",
            "can be 0 only with cluster.listen, so that decoder nodes can join");
    if (values.cluster.listen) {
      const auto tls_problem = find_cluster_problem(*values.cluster.listen, values.cluster.tls);
      require(!tls_problem, "cluster.listen", tls_problem.value_or("") + ". Set cluster.tls.cert, key and ca");
    }
    for (const auto& [key, problem] : find_api_problems(values.api, scope_ == check_scope::new_index))
      require(false, key, problem);
    if (scope_ == check_scope::new_index)
      for (const auto& [key, problem] : find_startup_problems(values)) require(false, key, problem);
  }

  void add_problem(int line, const operation_error& problem) {
    result_.problems.push_back(
        {problem.kind, "{}{}: {}", source_name_, line > 0 ? fmt::format(", line {}", line) : "", problem.message});
  }

  const std::string& source_name_;
  check_scope scope_;
  load_result result_;
  std::map<std::string, int> key_lines_;
};

}  // namespace

load_result parse_settings(const std::string& yaml, const std::string& source_name, check_scope scope) {
  return settings_reader{source_name, scope}.read(yaml);
}

load_result read_settings_file(const std::string& path, check_scope scope) {
  std::ifstream file{path, std::ios::binary};
  std::string yaml(limits::config_bytes + 1, '\0');
  file.read(yaml.data(), static_cast<std::streamsize>(yaml.size()));
  if (!file.eof()) {
    const auto cause =
        file ? fmt::format("it is larger than {} bytes", limits::config_bytes) : std::generic_category().message(errno);
    return {.problems = {{error_kind::invalid_config, "cannot read {}: {}", path, cause}}};
  }
  yaml.resize(static_cast<std::size_t>(file.gcount()));
  return parse_settings(yaml, path, scope);
}

settings load_settings(const std::string& path) {
  auto [values, problems] = read_settings_file(path);
  if (problems.empty()) return std::move(values);
  operation_error combined_error{error_kind::invalid_config, ""};
  for (const auto& problem : problems) {
    if (problem.kind == error_kind::literal_password)
      combined_error.kind = problem.kind;  // It has its own exit status.
    combined_error.message += (combined_error.message.empty() ? "" : "\n") + problem.message;
  }
  throw operation_error{combined_error};
}

std::vector<std::string_view> list_known_keys() {
  return {std::from_range, schema | std::views::transform(&setting::key)};
}

std::optional<std::string> find_cluster_problem(const model::host_port& address, const tls_files& tls) {
  const auto file_count =
      std::ranges::count_if(std::array{tls.cert, tls.key, tls.ca}, [](const auto& path) { return !path.empty(); });
  if (file_count == 0 && address.is_loopback()) return std::nullopt;
  if (file_count == 0) return "is not a loopback address, and without mutual TLS any peer there could kill actors";
  if (file_count < 3) return "needs all three TLS files: a certificate, its key and the CA's certificate";
  if (const auto result = try_invoke([&] { const net::mutual_tls context{tls.cert, tls.key, tls.ca}; }); !result)
    return "cannot use its TLS files: " + result.error().message;
  return std::nullopt;
}

}  // namespace windlass::config
