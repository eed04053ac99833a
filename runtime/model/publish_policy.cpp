#include "runtime/model/publish_policy.hpp"

#include <fmt/format.h>

#include <set>

namespace windlass::model {
namespace {

std::string format_list(std::string_view label, const std::vector<std::string>& items) {
  if (items.empty()) return {};
  return fmt::format("{}=[{}] ", label, fmt::join(std::set(std::from_range, items), ","));
}

std::string format_list(std::string_view label, const std::vector<filter_rule>& rules) {
  std::vector<std::string> rule_texts;
  for (const auto& rule : rules) {
    auto text = '{' + format_list("contract", rule.contract) + format_list("action", rule.action) +
                format_list("table", rule.table) + format_list("receiver", rule.receiver) +
                format_list("actor", rule.actor);
    text.back() = '}';
    rule_texts.push_back(text);
  }
  return format_list(label, rule_texts);
}

}  // namespace

std::string_view get_format_name(stream_format format) {
  return format == stream_format::json ? "json" : "msgpack";
}

std::string_view get_format_name(number_format format) {
  return format == number_format::typed ? "typed" : "wharfkit";
}

std::vector<std::string> publish_policy::get_native_table_patterns() const {
  return native_tables.value_or(has_include_filter() ? std::vector<std::string>{} : std::vector<std::string>{"*"});
}

std::string publish_policy::to_canonical_string() const {
  return fmt::format("{}{}{}{}notifications={} blockEvents={}", format_list("contracts", contracts),
                     format_list("include", include), format_list("exclude", exclude),
                     format_list("nativeTables", get_native_table_patterns()), includes_notifications,
                     includes_block_events);
}

}  // namespace windlass::model
