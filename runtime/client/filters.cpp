#include "runtime/client/filters.hpp"

#include <algorithm>

#include "runtime/base/error.hpp"
#include "runtime/base/name.hpp"
#include "runtime/base/text.hpp"

namespace windlass::client {
namespace {

constexpr std::string_view data_prefix = "data.";
constexpr std::size_t max_data_field_count = 8;  // Each field can double the number of filter variants.

bool has_field(event_kind kind, std::string_view field_name) {
  if (kind == event_kind::action) return field_name == "account" || field_name == "name" || field_name == "receiver";
  if (kind == event_kind::delta) return field_name == "code" || field_name == "table" || field_name == "scope";
  return kind == event_kind::native_delta && field_name == "table";
}

std::optional<filter::value> parse_json_literal(const std::string& text) {
  if (text == "true" || text == "false") return text == "true";
  if (text == "null") return nullptr;
  return std::nullopt;
}

void set_field(filter& parsed_filter, std::string_view item) {
  const auto separator_index = item.find('=');
  if (separator_index == std::string_view::npos)
    throw operation_error{error_kind::refused, "'{}' is not FIELD=VALUE", item};
  const auto field_name = trim_whitespace(item.substr(0, separator_index));
  const std::string value{trim_whitespace(item.substr(separator_index + 1))};
  const auto* const field = std::ranges::find(filter_fields, field_name, &filter_field::name);
  bool is_duplicate = false;
  if (field_name == "kind") {
    is_duplicate = parsed_filter.kind != event_kind::unknown;
    parsed_filter.kind = parse_event_kind(value);
  } else if (field_name.starts_with(data_prefix)) {
    is_duplicate = !parsed_filter.data.emplace(field_name.substr(data_prefix.size()), value).second;
  } else if (field != filter_fields.end()) {
    auto& field_value = parsed_filter.*field->filter_member;
    is_duplicate = !field_value.empty();
    field_value = value;
  } else {
    throw operation_error{error_kind::refused,
                          "'{}' is not one of kind, account, name, receiver, data.FIELD, code, table, scope",
                          field_name};
  }
  if (is_duplicate)
    throw operation_error{error_kind::refused, "{} is specified twice; use a separate filter for each value",
                          field_name};
}

std::vector<filter> parse_filter_variants(std::string_view text) {
  filter parsed_filter{.kind = event_kind::unknown};
  for (const auto item : split_text(text, ',')) set_field(parsed_filter, item);
  validate_filter(parsed_filter);
  if (parsed_filter.data.size() > max_data_field_count)
    throw operation_error{error_kind::refused, "the filter has more than {} data fields", max_data_field_count};
  std::vector variants{parsed_filter};
  for (const auto& [field_name, value] : parsed_filter.data) {
    const auto literal = parse_json_literal(std::get<std::string>(value));
    if (!literal) continue;
    for (auto variant : std::vector{variants}) {
      variant.data[field_name] = *literal;
      variants.push_back(std::move(variant));
    }
  }
  return variants;
}

}  // namespace

void validate_filter(const filter& event_filter) {
  if (event_filter.kind == event_kind::unknown)
    throw operation_error{error_kind::refused, "a filter's kind must be action, delta, native-delta, block or fork"};
  const auto throw_unsupported_field = [&](std::string_view field_name) {
    throw operation_error{error_kind::refused, "an event of kind {} has no {} to filter by",
                          get_kind_name(event_filter.kind), field_name};
  };
  if (!event_filter.data.empty() && event_filter.kind != event_kind::action) throw_unsupported_field("data");
  for (const auto& field : filter_fields) {
    const auto& pattern = event_filter.*field.filter_member;
    if (is_wildcard(pattern)) continue;
    if (!has_field(event_filter.kind, field.name)) throw_unsupported_field(field.name);
    if (event_filter.kind != event_kind::native_delta && !parse_name(pattern))
      throw operation_error{error_kind::refused, "a filter's {} must be an Antelope name or *, not '{}'", field.name,
                            pattern};
  }
}

bool matches_name_fields(const filter& event_filter, const event_header& header) {
  return std::ranges::all_of(filter_fields, [&](const filter_field& field) {
    return is_wildcard(event_filter.*field.filter_member) ||
           event_filter.*field.filter_member == header.*field.header_member;
  });
}

std::vector<filter> parse_filters(const std::vector<std::string>& expressions) {
  std::vector<filter> filters;
  for (const auto& text : expressions)
    if (const auto result = try_invoke([&] { filters.append_range(parse_filter_variants(text)); }); !result)
      throw operation_error{error_kind::refused, "--filter {}: {}", text, result.error().message};
  return filters;
}

}  // namespace windlass::client
