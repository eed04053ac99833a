#include "runtime/api/client_message.hpp"

#include <simdjson.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "runtime/api/protocol.hpp"
#include "runtime/base/limits.hpp"
#include "runtime/base/text.hpp"
#include "runtime/client/filters.hpp"

namespace windlass::api {
namespace {

namespace dom = simdjson::dom;

template <class... Args>
[[noreturn]] void throw_invalid_message(fmt::format_string<Args...> format, Args&&... args) {
  throw client_error{error_code::invalid_message, fmt::format(format, std::forward<Args>(args)...)};
}

/// Quotes the beginning of a client's text for an error message.
std::string quote_text(std::string_view text) {
  constexpr std::size_t max_quoted_bytes = 40;
  return fmt::format("'{}'", text.substr(0, max_quoted_bytes));
}

template <class T>
T get_as(dom::element value, std::string_view field_name, std::string_view expected_type) {
  T result{};
  if (value.get(result) != simdjson::SUCCESS) throw_invalid_message("{} must be {}", field_name, expected_type);
  return result;
}

std::string_view get_string(dom::element value, std::string_view field_name) {
  return get_as<std::string_view>(value, field_name, "a string");
}

/// Returns an empty string unless the field is a string.
std::string_view find_string_field(dom::object message, std::string_view field_name) {
  std::string_view text;
  return message[field_name].get(text) == simdjson::SUCCESS ? text : std::string_view{};
}

dom::object parse_object(dom::parser& parser, std::string_view json) {
  const simdjson::padded_string padded_json{json};
  dom::element root;
  auto error = parser.allocate(json.size(), max_message_depth);
  if (error == simdjson::SUCCESS) error = parser.parse(padded_json).get(root);
  if (error == simdjson::DEPTH_ERROR) throw_invalid_message("the message is nested too deeply");
  if (error != simdjson::SUCCESS)
    throw_invalid_message("the message is not valid JSON: {}", simdjson::error_message(error));
  return get_as<dom::object>(root, "the message", "a JSON object");
}

/// Calls `read_field` for each field. It returns false for an unknown name.
void read_fields(dom::object fields, std::string_view object_name,
                 const std::function<bool(std::string_view name, dom::element value)>& read_field) {
  std::set<std::string_view> names;
  for (const auto field : fields) {
    if (!names.insert(field.key).second)
      throw_invalid_message("{} has the field {} twice", object_name, quote_text(field.key));
    if (!read_field(field.key, field.value))
      throw_invalid_message("{} has the unknown field {}", object_name, quote_text(field.key));
  }
}

std::string check_identifier(std::string_view text, std::string_view field_name) {
  if (text.size() > max_identifier_bytes)
    throw_invalid_message("{} is longer than {} bytes", field_name, max_identifier_bytes);
  if (escape_unprintable(text) != text) throw_invalid_message("{} contains a control character", field_name);
  return std::string{text};
}

/// An empty string is an error, because treating it as absent would silently read another stream or retain nothing.
std::string parse_identifier(dom::element value, std::string_view field_name) {
  const auto text = get_string(value, field_name);
  if (text.empty()) throw_invalid_message("{} must not be empty", field_name);
  return check_identifier(text, field_name);
}

std::string parse_job_name(dom::element value) {
  auto job = parse_identifier(value, "job");
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-'; };
  if (!std::ranges::all_of(job, is_allowed))
    throw_invalid_message("job can contain only letters, digits, '.', '_' and '-'");
  return job;
}

client::start_point parse_from_field(dom::element value) {
  if (std::string_view keyword; value.get(keyword) == simdjson::SUCCESS) {
    if (keyword == "oldest") return client::start_point::oldest();
    if (keyword == "latest") return client::start_point::end();
  }
  std::uint64_t block_num = 0;
  if (value.get(block_num) != simdjson::SUCCESS || block_num >= UINT32_MAX)
    throw_invalid_message(R"(from must be "oldest", "latest" or a block number below {})", UINT32_MAX);
  return block_num == 0 ? client::start_point::oldest()
                        : client::start_point::block(static_cast<std::uint32_t>(block_num));
}

client::finality parse_finality_field(dom::element value) {
  const auto keyword = get_string(value, "finality");
  if (keyword == "head") return client::finality::head;
  if (keyword == "irreversible") return client::finality::irreversible;
  throw_invalid_message(R"(finality must be "head" or "irreversible")");
}

/// A filter treats a number and its decimal string as equal, so a number outside `int64_t` becomes a string.
client::filter::value parse_data_value(dom::element value, std::string_view field_name) {
  switch (value.type()) {
    case dom::element_type::NULL_VALUE: return nullptr;
    case dom::element_type::BOOL: return value.get_bool().value_unsafe();
    case dom::element_type::INT64: return value.get_int64().value_unsafe();
    case dom::element_type::UINT64: return std::to_string(value.get_uint64().value_unsafe());
    case dom::element_type::DOUBLE: return fmt::format("{}", value.get_double().value_unsafe());
    case dom::element_type::STRING: return std::string{value.get_string().value_unsafe()};
    default:
      throw_invalid_message("a filter's data field {} must be a string, a number, a boolean or null",
                            quote_text(field_name));
  }
}

void read_filter_data(client::filter& event_filter, dom::element data) {
  constexpr std::string_view object_name = "a filter's data";
  const auto fields = get_as<dom::object>(data, object_name, "an object");
  if (fields.size() > max_filter_data_fields)
    throw_invalid_message("{} has more than {} fields", object_name, max_filter_data_fields);
  read_fields(fields, object_name, [&](std::string_view name, dom::element value) {
    event_filter.data.emplace(name, parse_data_value(value, name));
    return true;
  });
}

bool read_filter_field(client::filter& event_filter, std::string_view name, dom::element value) {
  const auto* const field = std::ranges::find(client::filter_fields, name, &client::filter_field::name);
  if (field == client::filter_fields.end() && name != "kind" && name != "data") return false;
  if (value.is_null()) return true;
  const auto description = fmt::format("a filter's {}", name);
  if (name == "kind")
    event_filter.kind = client::parse_event_kind(get_string(value, description));
  else if (name == "data")
    read_filter_data(event_filter, value);
  else
    event_filter.*field->filter_member = check_identifier(get_string(value, description), description);
  return true;
}

std::vector<client::filter> parse_filters_field(dom::element list) {
  const auto items = get_as<dom::array>(list, "filters", "an array");
  if (items.size() > limits::api_filters) throw_invalid_message("filters has more than {} items", limits::api_filters);
  std::vector<client::filter> filters;
  for (const auto item : items) {
    client::filter event_filter{.kind = client::event_kind::unknown};
    read_fields(
        get_as<dom::object>(item, "a filter", "an object"), "a filter",
        [&](std::string_view name, dom::element value) { return read_filter_field(event_filter, name, value); });
    if (const auto result = try_invoke([&] { client::validate_filter(event_filter); }); !result)
      throw_invalid_message("{}", result.error().message);
    filters.push_back(std::move(event_filter));
  }
  return filters;
}

struct subscribe_field {
  std::string_view name;
  void (*read)(subscribe_request& request, dom::element value);
};

// clang-format off
constexpr auto subscribe_fields = std::to_array<subscribe_field>({
    {"type", [](auto&, auto) {}},
    {"token", [](auto&, auto value) { get_string(value, "token"); }},
    {"subscriptionId",
     [](auto& request, auto value) { request.options.subscription_id = parse_identifier(value, "subscriptionId"); }},
    {"job", [](auto& request, auto value) { request.job = parse_job_name(value); }},
    {"from", [](auto& request, auto value) { request.options.start = parse_from_field(value); }},
    {"cursor", [](auto& request, auto value) { request.cursor = get_string(value, "cursor"); }},
    {"finality", [](auto& request, auto value) { request.options.finality = parse_finality_field(value); }},
    {"filters", [](auto& request, auto value) { request.options.filters = parse_filters_field(value); }},
});
// clang-format on

}  // namespace

subscribe_request parse_subscribe_message(std::string_view json,
                                          const std::function<void(std::string_view token)>& authorize) {
  dom::parser parser;
  const auto message = parse_object(parser, json);
  if (find_string_field(message, "type") != "subscribe")
    throw_invalid_message(R"(the first message must have the type "subscribe")");
  authorize(find_string_field(message, "token"));
  subscribe_request request;
  read_fields(message, "subscribe", [&](std::string_view name, dom::element value) {
    const auto* const field = std::ranges::find(subscribe_fields, name, &subscribe_field::name);
    if (field == subscribe_fields.end()) return false;
    if (!value.is_null()) field->read(request, value);
    return true;
  });
  return request;
}

std::string parse_ack_message(std::string_view json) {
  dom::parser parser;
  const auto message = parse_object(parser, json);
  const auto type = find_string_field(message, "type");
  if (type == "subscribe") throw_invalid_message("a connection can subscribe only once");
  if (type != "ack") throw_invalid_message(R"(a message after subscribe must have the type "ack")");
  read_fields(message, "ack", [](std::string_view name, dom::element) { return name == "type" || name == "cursor"; });
  const auto cursor = find_string_field(message, "cursor");
  if (cursor.empty()) throw_invalid_message("ack must have a cursor, which is a string");
  return std::string{cursor};
}

}  // namespace windlass::api
