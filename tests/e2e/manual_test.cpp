// Checks that the manual and the example files match the code.
#define CAF_SUITE manual
#include <fmt/ranges.h>

#include <regex>

#include "config/loader.hpp"
#include "runtime/base/text.hpp"
#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

std::string read_source_file(std::string_view file) {
  return read_file(get_source_path(file));
}

/// Maps the first capture group to the second for each line of `text` that matches `pattern`.
std::map<std::string, std::string> match_lines(const std::string& text, const std::string& pattern) {
  const std::regex line_regex{pattern};
  std::map<std::string, std::string> matches;
  for (const auto& line : split_lines(text))
    if (std::smatch match; std::regex_search(line, match, line_regex)) matches.emplace(match[1], match[2]);
  return matches;
}

/// Maps each setting in the tables of docs/configuration.md to its default value.
std::map<std::string, std::string> get_documented_settings() {
  return match_lines(read_source_file("docs/configuration.md"), R"(^\| `([A-Za-z.]+)` \| ([^|]*) \|[^|]*\|$)");
}

/// Parses a limit written as in the code (`12 * mib`) or as in the manual (`12 MiB`).
std::uint64_t parse_limit(std::string text) {
  std::erase_if(text, [](char c) { return c == '\'' || c == ','; });
  text = to_lowercase(text);
  return std::stoull(text) * (text.ends_with("mib") ? limits::mib : text.ends_with("kib") ? limits::kib : 1);
}

}  // namespace

CAF_TEST(the reference lists exactly the known settings) {
  auto documented = get_documented_settings();
  for (const auto key : config::list_known_keys())
    CAF_CHECK_EQUAL(documented.erase(std::string{key}) == 1 ? key : "", key);
  for (const auto& unknown : documented) CAF_ERROR(unknown.first << " is not a setting");
}

CAF_TEST(the example file has every setting and shows the defaults of the reference) {
  const auto example = read_source_file("config/windlass.yaml");
  CAF_CHECK(config::parse_settings(example, "").problems.empty());
  for (const auto& [key, default_value] : get_documented_settings()) {
    if (key == "deserializer") continue;  // It has no effect, so only parser2.yaml lists it.
    const auto key_suffix = std::string{split_text(key, '.').back()} + ": ";
    CHECK_CONTAINS(example, default_value.starts_with('`')
                                ? key_suffix + default_value.substr(1, default_value.size() - 2)
                                : key_suffix);
  }
}

CAF_TEST(the documented defaults equal the defaults in the code) {
  const auto describe_settings = [](const std::string& yaml) {
    const auto [settings, problems] = config::parse_settings("ship.url: ws://n\nredis.url: redis://r\n" + yaml, "");
    const auto& backpressure = settings.backpressure;
    return fmt::format("{}", fmt::join(std::tuple{problems.size(),
                                                  settings.ship.timeout.count(),
                                                  settings.redis.timeout.count(),
                                                  settings.redis.key_prefix,
                                                  static_cast<int>(settings.range.from),
                                                  settings.range.irreversible_only,
                                                  settings.range.confirmations,
                                                  static_cast<int>(settings.abi_fallback_mode),
                                                  settings.decoder_count,
                                                  settings.publish.to_canonical_string(),
                                                  get_format_name(settings.publish.format),
                                                  backpressure.is_enabled,
                                                  backpressure.high_water,
                                                  backpressure.low_water,
                                                  backpressure.max_bytes,
                                                  backpressure.poll_interval.count(),
                                                  settings.trim.enabled,
                                                  settings.trim.interval.count(),
                                                  backpressure.keep_event_count,
                                                  settings.reconnect.max_attempts,
                                                  fmt::to_string(fmt::join(settings.reconnect.delay_seconds, ",")),
                                                  settings.lease_ttl.count(),
                                                  settings.handle_signals,
                                                  settings.logger.progress_seconds,
                                                  settings.http_host,
                                                  settings.health.enabled,
                                                  settings.health.port,
                                                  settings.health.lag_threshold_seconds,
                                                  settings.metrics.enabled,
                                                  settings.metrics.port},
                                       " "));
  };
  std::string explicit_defaults_yaml;
  for (const auto& [key, default_value] : get_documented_settings())
    if (default_value.starts_with('`'))
      explicit_defaults_yaml += fmt::format("{}: {}\n", key, default_value.substr(1, default_value.size() - 2));
  CAF_CHECK_GREATER(split_lines(explicit_defaults_yaml).size(), 25U);
  CAF_CHECK_EQUAL(describe_settings(explicit_defaults_yaml), describe_settings(""));
}

CAF_TEST(the limits page lists every limit with its value) {
  auto documented_limits = match_lines(read_source_file("docs/limits.md"), R"(^\| `(\w+)` \| ([^|]*) \|)");
  const auto source_limits = match_lines(read_source_file("runtime/base/limits.hpp"), R"(size_t (\w{4,}) = ([^;]*);)");
  CAF_CHECK_EQUAL(documented_limits.size(), source_limits.size());
  for (const auto& [limit, value] : source_limits)
    CAF_CHECK_EQUAL(fmt::format("{} {}", limit, parse_limit(documented_limits.emplace(limit, "0").first->second)),
                    fmt::format("{} {}", limit, parse_limit(value)));
}

CAF_TEST(the minimal settings of the reference can start a new index) {
  const auto page = read_source_file("docs/configuration.md");
  const auto begin = page.find("```yaml\n") + std::string_view{"```yaml\n"}.size();
  for (const auto& yaml :
       {page.substr(begin, page.find("```", begin) - begin), read_source_file("config/windlass.yaml")}) {
    const auto problems = config::parse_settings(yaml, "", config::check_scope::new_index).problems;
    CAF_CHECK_EQUAL(problems.empty() ? "" : problems.front().message, "");
  }
}

CAF_TEST(the table of log events lists exactly the events in the source code) {
  const auto page = read_source_file("docs/monitoring.md");
  const auto begin = page.find("## Log events");
  auto documented = match_lines(page.substr(begin, page.find("\n## ", begin) - begin), R"(^\| `(\w+)` \|)");
  // An event id is either the first argument of a log call or the initializer of an `event_id`.
  const std::regex log_call{R"re((?:\.(?:debug|info|warn|error)\(\s*\{?\s*"(\w+)",|event_id\{"(\w+)"))re"};
  std::set<std::string> logged;
  for (const auto* directory : {"actors", "config", "messages", "runtime", "tools"}) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator{get_source_path(directory)}) {
      if (entry.path().extension() != ".cpp" && entry.path().extension() != ".hpp") continue;
      const auto text = read_file(entry.path());
      for (std::sregex_iterator call{text.begin(), text.end(), log_call}; call != std::sregex_iterator{}; ++call)
        logged.insert(call->str(1) + call->str(2));
    }
  }
  CAF_CHECK_GREATER(logged.size(), 20U);
  for (const auto& event : logged)
    if (documented.erase(event) == 0) CAF_ERROR("docs/monitoring.md does not list the log event " << event);
  for (const auto& unknown : documented) CAF_ERROR("no source logs the event " << unknown.first);
}

CAF_TEST(the deposit service in the manual is the tested example) {
  const auto example = read_source_file("docs/examples/deposits.ts");
  CAF_CHECK(read_source_file("docs/consuming.md").contains(example.substr(example.find("import {"))));
}

CAF_TEST(the runbook lists every error code) {
  const auto runbook = read_source_file("docs/operations.md");
  for (const auto kind : list_error_kinds())
    if (kind != error_kind::internal && kind != error_kind::interrupted)
      CHECK_CONTAINS(runbook, fmt::format("`{}`", get_error_code(kind)));
}

CAF_TEST(every link between pages resolves to a file and a heading) {
  std::vector<std::filesystem::path> pages{get_source_path("README.md"), get_source_path("CHANGELOG.md")};
  for (const auto& entry : std::filesystem::directory_iterator{get_source_path("docs")})
    if (entry.path().extension() == ".md") pages.push_back(entry);
  const std::regex link{R"(\]\(([^):#]*)(?:#([^)]*))?\))"};
  for (const auto& page : pages) {
    const auto text = read_file(page);
    for (std::sregex_iterator link_match{text.begin(), text.end(), link}; link_match != std::sregex_iterator{};
         ++link_match) {
      const auto target = link_match->length(1) > 0 ? page.parent_path() / link_match->str(1) : page;
      std::set<std::string> anchors{""};
      for (const auto& heading : match_lines(link_match->length(2) > 0 ? read_file(target) : "", "^#+ (.*)")) {
        auto anchor = std::regex_replace(to_lowercase(heading.first), std::regex{"[^a-z0-9 -]"}, "");
        std::ranges::replace(anchor, ' ', '-');
        anchors.insert(anchor);
      }
      if (!exists(target) || !anchors.contains(link_match->str(2)))
        CAF_ERROR(page.string() << ": " << link_match->str());
    }
  }
  CAF_CHECK_GREATER(pages.size(), 10U);
}
