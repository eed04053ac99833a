// Selects the actions and rows to publish by their names alone, so that the others are never decoded.
#pragma once

#include "runtime/model/publish_policy.hpp"
#include "runtime/ship/deltas.hpp"

namespace windlass::decoder {

class filter {
 public:
  explicit filter(const model::publish_policy& policy);

  bool matches(const ship::action& action) const { return matches_all_ || evaluate_rules(action); }
  bool matches(const ship::contract_row& row) const { return matches_all_ || evaluate_rules(row); }
  /// Returns false if no action or row of `contract` can match, in which case its ABI is never needed.
  bool may_match_contract(name contract) const;
  bool matches_native_table(std::string_view table) const;

 private:
  /// Matches any name when it has no patterns.
  class name_set {
   public:
    explicit name_set(const std::vector<std::string>& patterns);
    bool has_patterns() const { return has_patterns_; }
    bool matches(name candidate) const { return !has_patterns_ || matches_any_pattern(candidate); }

   private:
    bool matches_any_pattern(name candidate) const;

    bool has_patterns_;
    std::vector<name> exact_names_;  // Sorted.
    std::vector<std::string> wildcard_patterns_;
  };

  struct rule {
    explicit rule(const model::filter_rule& source);
    bool matches(const ship::action& candidate) const;
    bool matches(const ship::contract_row& candidate) const;

    name_set contract, action, table, receiver, actor;
  };

  bool evaluate_rules(const ship::action& action) const;
  bool evaluate_rules(const ship::contract_row& row) const;
  template <class Subject>
  bool matches_rules(const Subject& subject) const;

  std::vector<rule> include_, exclude_;
  std::vector<std::string> native_tables_;
  bool includes_notifications_;
  bool matches_all_;
};

/// Whether `text` matches `pattern`, in which each `*` matches any sequence of characters.
bool matches_wildcards(std::string_view pattern, std::string_view text);

}  // namespace windlass::decoder
