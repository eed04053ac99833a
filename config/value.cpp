#include "config/value.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "runtime/base/digest.hpp"

namespace windlass::config {
namespace {

/// Replaces each `${NAME}` in `raw_text` with the result of `replace(NAME, offset)`.
template <class Replace>
std::string substitute_variables(const std::string& raw_text, Replace replace) {
  std::string text;
  std::size_t offset = 0;
  for (auto start = raw_text.find("${"); start != std::string::npos; start = raw_text.find("${", offset)) {
    const auto end = raw_text.find('}', start);
    if (end == std::string::npos) break;
    text.append(raw_text, offset, start - offset).append(replace(raw_text.substr(start + 2, end - start - 2), start));
    offset = end + 1;
  }
  return text.append(raw_text, offset);
}

std::string get_environment_variable(const std::string& variable, std::size_t /*offset*/) {
  const char* const variable_value = std::getenv(variable.c_str());
  if (variable_value == nullptr)
    value::reject(fmt::format("uses ${{{}}}, which is not set in the environment", variable));
  return variable_value;
}

/// Percent-encodes a user name or password for a URL. Existing percent-encoded sequences are preserved.
std::string encode_credential(std::string_view text) {
  std::string encoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_escape = text[i] == '%' && i + 2 < text.size() && parse_hex(text.substr(i + 1, 2));
    if (is_escape || text[i] == ':' || std::isalnum(static_cast<unsigned char>(text[i])) != 0)
      encoded += text[i];
    else
      encoded += '%' + to_hex(text.substr(i, 1));
  }
  return encoded;
}

}  // namespace

void value::reject(std::string_view problem) {
  throw operation_error{error_kind::invalid_config, "{}", problem};
}

const std::string& value::get_raw_text() const {
  if (!node_.IsScalar()) reject(node_.IsNull() ? "has an empty item" : "must be a single value, not a list or a map");
  return node_.Scalar();
}

std::string value::get_text() const {
  return substitute_variables(get_raw_text(), get_environment_variable);
}

bool value::parse_bool() const {
  bool result = false;
  if (!YAML::convert<bool>::decode(YAML::Node{to_lowercase(trim_whitespace(get_text()))}, result))
    reject("must be true or false");
  return result;
}

double value::parse_double(double min, double max) const {
  const auto parsed = parse_number<double>(trim_whitespace(get_text()));
  if (!parsed || !(*parsed >= min && *parsed <= max)) reject(fmt::format("must be a number from {} to {}", min, max));
  return parsed.value_or(0);
}

model::url value::parse_url(std::string_view scheme_family) const {
  const auto scheme_end = get_raw_text().find("://");
  const auto credentials_end = get_raw_text().rfind('@');
  const auto replace = [&](const std::string& variable, std::size_t offset) {
    const auto variable_value = get_environment_variable(variable, offset);
    const bool in_credentials = credentials_end != std::string::npos && offset > scheme_end && offset < credentials_end;
    return in_credentials ? encode_credential(variable_value) : variable_value;
  };
  return model::parse_url(substitute_variables(get_raw_text(), replace), scheme_family);
}

bool value::has_literal_password() const {
  const auto literal = substitute_variables(get_raw_text(), [](const auto&, auto) { return ""; });
  const auto scheme_end = literal.find("://");
  const auto credentials_end = literal.rfind('@');
  if (scheme_end == std::string::npos || credentials_end == std::string::npos) return false;
  const auto colon = literal.find(':', scheme_end + 1);
  return colon != std::string::npos && colon + 1 < credentials_end;
}

std::size_t value::parse_choice(std::initializer_list<std::string_view> choices) const {
  const auto* const found = std::ranges::find(choices, to_lowercase(trim_whitespace(get_text())));
  if (found == choices.end()) reject(fmt::format("must be one of: {}", fmt::join(choices, ", ")));
  return static_cast<std::size_t>(found - choices.begin());
}

}  // namespace windlass::config
