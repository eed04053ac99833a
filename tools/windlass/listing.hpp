// Output helpers for the subscription commands. They escape all text, because it can come from the chain or a user.
#pragma once

#include <string>
#include <vector>

#include "runtime/base/text.hpp"
#include "tools/windlass/common.hpp"
#include "tools/windlass/json_output.hpp"

namespace windlass::tools {

template <class... Args>
void print_line(fmt::format_string<Args...> format, Args&&... args) {
  print(escape_unprintable(fmt::format(format, std::forward<Args>(args)...)) + '\n');
}

/// The first row contains the headings.
void print_columns(std::vector<std::vector<std::string>> rows);

/// Prints JSON values as an indented array, without buffering them.
class json_array_printer {
 public:
  void print_item(const json_value& item);
  void finish() const;

 private:
  bool is_empty_ = true;
};

/// Returns the parsed value if `text` is valid JSON, and otherwise `text` as a JSON string.
json_value parse_json_or_string(const std::string& text);

}  // namespace windlass::tools
