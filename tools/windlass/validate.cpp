#include <fmt/format.h>

#include "config/loader.hpp"
#include "tools/windlass/consumer_commands.hpp"
#include "tools/windlass/listing.hpp"

namespace windlass::tools {
namespace {

/// Exits directly, because a thrown error would append a line of plain text to the JSON.
[[noreturn]] void exit_with_problems(const std::vector<operation_error>& problems, bool is_json) {
  std::vector<std::string> messages;
  int exit_status = 1;
  for (const auto& problem : problems) {
    const auto message = (problem.kind == error_kind::literal_password ? "SECURITY: " : "") + problem.message;
    messages.push_back(is_json ? message : escape_unprintable(message));
    exit_status = std::max(exit_status, get_exit_status(problem.kind));
  }
  if (is_json)
    fmt::print(stderr, "{}\n", dump_json({{"valid", false}, {"errors", messages}}));
  else
    fmt::print(stderr, "The settings are not valid.\n  {}\n", fmt::join(messages, "\n  "));
  std::_Exit(exit_status);
}

}  // namespace

void validate_settings(const validate_options& options) {
  const auto [settings, problems] = config::read_settings_file(options.file, config::check_scope::new_index);
  if (!problems.empty()) exit_with_problems(problems, options.json);

  // parser2 supports one node, so its JSON format contains only the first URL.
  const auto ship_url = settings.ship.urls.front().to_redacted_string();
  const auto redis_url = settings.redis.url.to_redacted_string();
  std::vector<std::pair<std::string_view, std::string>> chain;
  if (settings.chain.url) chain.emplace_back("url", settings.chain.url->to_redacted_string());
  if (settings.chain.id) chain.emplace_back("id", to_hex(*settings.chain.id));

  if (options.json) {
    auto chain_fields = json_value::object();
    for (const auto& [key, value] : chain) chain_fields[std::string{key}] = value;
    const json_value summary{{"ship", {{"url", ship_url}}}, {"chain", chain_fields}, {"redis", {{"url", redis_url}}}};
    return print(dump_json({{"valid", true}, {"config", summary}}) + '\n');
  }
  print_line("The settings are valid.");
  for (const auto& url : settings.ship.urls) print_line("  ship.url: {}", url.to_redacted_string());
  for (const auto& [key, value] : chain) print_line("  chain.{}: {}", key, value);
  print_line("  redis.url: {}", redis_url);
}

}  // namespace windlass::tools
