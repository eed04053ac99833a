// One value of a YAML file, parsed as the type that its key requires.
#pragma once

#include <yaml-cpp/yaml.h>

#include <cmath>

#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"
#include "runtime/base/time.hpp"
#include "runtime/model/url.hpp"

namespace windlass::config {

/// Each function throws an `invalid_config` error whose message continues a sentence that begins with the key.
/// The message never includes the value, which could be a secret under the wrong key.
class value {
 public:
  explicit value(const YAML::Node& node) : node_{node} {}

  /// Replaces every `${NAME}` with that environment variable.
  std::string get_text() const;
  bool parse_bool() const;
  double parse_double(double min, double max) const;
  model::url parse_url(std::string_view scheme_family) const;
  /// Whether this URL contains a password before variables are substituted.
  bool has_literal_password() const;

  template <class T>
  T parse_integer(T min = 0, T max = std::numeric_limits<T>::max()) const {
    const double parsed = parse_double(static_cast<double>(min), static_cast<double>(max));
    if (parsed != std::floor(parsed)) reject("must be an integer");
    return static_cast<T>(parsed);
  }
  milliseconds parse_duration(std::int32_t min = 1) const { return milliseconds{parse_integer<std::int32_t>(min)}; }

  /// Returns the index of the value in `choices`, ignoring case.
  std::size_t parse_choice(std::initializer_list<std::string_view> choices) const;
  template <class Enum>
  Enum parse_enum(std::initializer_list<std::string_view> choices) const {
    return static_cast<Enum>(parse_choice(choices));
  }

  /// Calls `read_item` for each item of a list. A single value is treated as a list with one item.
  template <class Read>
  auto parse_list(Read read_item) const {
    std::vector<decltype(read_item(*this))> items;
    if (!node_.IsSequence())
      items.push_back(read_item(*this));
    else
      for (const auto& item : node_) items.push_back(read_item(value{item}));
    return items;
  }

  const YAML::Node& get_node() const { return node_; }
  [[noreturn]] static void reject(std::string_view problem);

 private:
  const std::string& get_raw_text() const;

  YAML::Node node_;
};

}  // namespace windlass::config
