#include "runtime/decoder/filter.hpp"

#include <algorithm>

namespace windlass::decoder {

bool matches_wildcards(std::string_view pattern, std::string_view text) {
  auto wildcard_offset = pattern.find('*');
  if (wildcard_offset == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, wildcard_offset))) return false;
  text.remove_prefix(wildcard_offset);
  pattern.remove_prefix(wildcard_offset + 1);
  for (wildcard_offset = pattern.find('*'); wildcard_offset != std::string_view::npos;
       wildcard_offset = pattern.find('*')) {
    const auto match_offset = text.find(pattern.substr(0, wildcard_offset));
    if (match_offset == std::string_view::npos) return false;
    text.remove_prefix(match_offset + wildcard_offset);
    pattern.remove_prefix(wildcard_offset + 1);
  }
  return text.ends_with(pattern);
}

filter::name_set::name_set(const std::vector<std::string>& patterns) : has_patterns_{!patterns.empty()} {
  for (const auto& pattern : patterns) {
    if (const auto exact = parse_name(pattern))
      exact_names_.push_back(*exact);
    else
      wildcard_patterns_.push_back(pattern);
  }
  std::ranges::sort(exact_names_);
}

bool filter::name_set::matches_any_pattern(name candidate) const {
  if (std::ranges::binary_search(exact_names_, candidate)) return true;
  if (wildcard_patterns_.empty()) return false;
  const auto text = to_string(candidate);
  return std::ranges::any_of(wildcard_patterns_, [&](const auto& pattern) { return matches_wildcards(pattern, text); });
}

filter::rule::rule(const model::filter_rule& source)
    : contract{source.contract},
      action{source.action},
      table{source.table},
      receiver{source.receiver},
      actor{source.actor} {}

bool filter::rule::matches(const ship::action& candidate) const {
  if (table.has_patterns() || !contract.matches(candidate.account) || !action.matches(candidate.action_name) ||
      !receiver.matches(candidate.receiver))
    return false;
  for (std::uint32_t i = 0; i < candidate.authorization.size(); ++i)
    if (actor.matches(candidate.authorization.get_name(i))) return true;
  return !actor.has_patterns();
}

bool filter::rule::matches(const ship::contract_row& candidate) const {
  return !action.has_patterns() && !receiver.has_patterns() && !actor.has_patterns() &&
         contract.matches(candidate.code) && table.matches(candidate.table);
}

filter::filter(const model::publish_policy& policy)
    : include_{policy.include.begin(), policy.include.end()},
      exclude_{policy.exclude.begin(), policy.exclude.end()},
      native_tables_{policy.get_native_table_patterns()},
      includes_notifications_{policy.includes_notifications},
      matches_all_{!policy.has_include_filter() && policy.exclude.empty() && policy.includes_notifications} {
  if (!policy.contracts.empty()) include_.emplace_back(model::filter_rule{.contract = policy.contracts});
}

template <class Subject>
bool filter::matches_rules(const Subject& subject) const {
  const auto matches_subject = [&](const rule& candidate_rule) { return candidate_rule.matches(subject); };
  return (include_.empty() || std::ranges::any_of(include_, matches_subject)) &&
         std::ranges::none_of(exclude_, matches_subject);
}

bool filter::evaluate_rules(const ship::action& action) const {
  return (includes_notifications_ || action.receiver == action.account) && matches_rules(action);
}

bool filter::evaluate_rules(const ship::contract_row& row) const {
  return matches_rules(row);
}

bool filter::may_match_contract(name contract) const {
  const auto matches_contract = [&](const rule& candidate_rule) { return candidate_rule.contract.matches(contract); };
  const auto matches_entire_contract = [&](const rule& candidate_rule) {
    return matches_contract(candidate_rule) && !candidate_rule.action.has_patterns() &&
           !candidate_rule.table.has_patterns() && !candidate_rule.receiver.has_patterns() &&
           !candidate_rule.actor.has_patterns();
  };
  return (include_.empty() || std::ranges::any_of(include_, matches_contract)) &&
         std::ranges::none_of(exclude_, matches_entire_contract);
}

bool filter::matches_native_table(std::string_view table) const {
  return std::ranges::any_of(native_tables_, [&](const auto& pattern) { return matches_wildcards(pattern, table); });
}

}  // namespace windlass::decoder
