#include "tools/windlass/listing.hpp"

namespace windlass::tools {

void print_columns(std::vector<std::vector<std::string>> rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = escape_unprintable(row[i]);
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i + 1 < row.size(); ++i) line += fmt::format("{:{}}  ", row[i], widths[i]);
    print(line + row.back() + '\n');
  }
}

void json_array_printer::print_item(const json_value& item) {
  std::string text = is_empty_ ? "[" : ",";
  is_empty_ = false;
  const auto indented = dump_json(item, 2);
  for (const auto line : split_text(indented, '\n')) text.append("\n  ").append(line);
  print(text);
}

void json_array_printer::finish() const {
  print(is_empty_ ? "[]\n" : "\n]\n");
}

json_value parse_json_or_string(const std::string& text) {
  auto value = json_value::parse(text, nullptr, false);
  if (value.is_discarded()) return text;
  return value;
}

}  // namespace windlass::tools
