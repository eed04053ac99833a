#include "runtime/client/event_scanner.hpp"

#include <simdjson.h>

#include <algorithm>

#include "runtime/base/text.hpp"
#include "runtime/model/block.hpp"
#include "runtime/model/encoded_events.hpp"

namespace windlass::client {
namespace {

namespace ondemand = simdjson::ondemand;

static_assert(static_cast<std::size_t>(event_kind::unknown) == model::event_kind_names.size());

constexpr std::array<std::pair<std::string_view, std::string_view event_header::*>, 9> text_fields{{
    {"kind", &event_header::kind_text},
    {"event_id", &event_header::id},
    {"block_id", &event_header::block_id},
    {"cause", &event_header::cause},
    {"account", &event_header::account},
    {"name", &event_header::name},
    {"code", &event_header::code},
    {"scope", &event_header::scope},
    {"table", &event_header::table},
}};

/// Returns the number of the block before `block_id`, which begins with its own number. The result is also correct for
/// parser2's forks, whose `forked_from_block` is the orphaned head.
std::optional<std::uint32_t> parse_previous_block_num(std::string_view block_id) {
  std::uint32_t block_num = 0;
  const auto digits = block_id.substr(0, 2 * sizeof block_num);
  std::from_chars(digits.data(), digits.data() + digits.size(), block_num, 16);
  return block_num == 0 ? std::nullopt : std::optional{block_num - 1};
}

void read_header_field(simdjson::simdjson_result<ondemand::field>& field, event_header& header) {
  const std::string_view key = field.unescaped_key();
  if (key == "block_num") {
    header.block_num = static_cast<std::uint32_t>(field.value().get_uint64());
  } else if (key == "last_in_block") {
    header.last_in_block = field.value().get_bool();
  } else if (key == "receipt") {
    // parser2 publishes a null receipt for an action that failed.
    if (std::string_view receiver; field.value()["receiver"].get(receiver) == simdjson::SUCCESS)
      header.receiver = receiver;
  } else if (key == "new_head_block_id") {
    // A fork that a consumer creates for a cursor may not know that id.
    if (field.value().get(header.block_id) == simdjson::SUCCESS)
      header.block_num = parse_previous_block_num(header.block_id);
  } else if (key == "forked_from_block") {
    header.forked_from_block = static_cast<std::uint32_t>(field.value().get_uint64());
  } else if (key == "decode_error") {
    header.has_decode_error = true;
  } else {
    for (const auto& [field_name, member] : text_fields)
      if (key == field_name) header.*member = field.value().get_string();
  }
}

bool is_equal(ondemand::value actual, std::nullptr_t /*expected*/) {
  return actual.type() == ondemand::json_type::null;
}

bool is_equal(ondemand::value actual, bool expected) {
  bool value = false;
  return actual.get(value) == simdjson::SUCCESS && value == expected;
}

/// A string must match exactly, so that the memo `007` is not `7`. A JSON number is a 32-bit integer or a float, and
/// so is exact as a double.
bool is_equal(ondemand::value actual, const std::string& expected) {
  if (actual.type() == ondemand::json_type::number)
    return parse_number<double>(expected) == actual.get_double().value();
  std::string_view text;
  return actual.get(text) == simdjson::SUCCESS && text == expected;
}

bool is_equal(ondemand::value actual, std::int64_t expected) {
  return is_equal(actual, std::to_string(expected));
}

}  // namespace

std::string_view get_kind_name(event_kind kind) {
  return kind == event_kind::unknown ? "unknown" : model::event_kind_names[std::to_underlying(kind)];
}

event_kind parse_event_kind(std::string_view name) {
  return static_cast<event_kind>(std::ranges::find(model::event_kind_names, name) - model::event_kind_names.begin());
}

struct event_scanner::parser {
  /// Calls `read` with the parsed document. simdjson reads past the end of its input, so it receives a padded copy.
  template <class Read>
  auto read_document(std::string_view json, Read read) {
    padded_json.clear();
    padded_json.append(json);
    std::memset(padded_json.reserve(simdjson::SIMDJSON_PADDING), ' ', simdjson::SIMDJSON_PADDING);
    try {
      ondemand::document document =
          json_parser.iterate(padded_json.view(), padded_json.size() + simdjson::SIMDJSON_PADDING);
      return read(document);
    } catch (const simdjson::simdjson_error& cause) {
      throw operation_error{error_kind::malformed, "invalid event JSON: {}", cause.what()};
    }
  }

  buffer padded_json;
  ondemand::parser json_parser;
};

event_scanner::event_scanner() : parser_{std::make_unique<parser>()} {}
event_scanner::~event_scanner() = default;

event_header event_scanner::scan_header(std::string_view json) {
  return parser_->read_document(json, [](ondemand::document& document) {
    event_header header;
    for (auto field : document.get_object()) read_header_field(field, header);
    header.kind = parse_event_kind(header.kind_text);
    return header;
  });
}

bool event_scanner::has_data_fields(std::string_view json,
                                    const std::map<std::string, filter::value>& expected_fields) {
  return parser_->read_document(json, [&](ondemand::document& document) {
    ondemand::object data;
    if (document["data"].get(data) != simdjson::SUCCESS) return false;
    return std::ranges::all_of(expected_fields, [&](const auto& field) {
      ondemand::value actual;
      return data[field.first].get(actual) == simdjson::SUCCESS &&
             std::visit([&](const auto& value) { return is_equal(actual, value); }, field.second);
    });
  });
}

void event_scanner::for_each_data_string(std::string_view json,
                                         const std::function<void(std::string_view, std::string_view)>& visit) {
  parser_->read_document(json, [&](ondemand::document& document) {
    ondemand::object data;
    if (document["data"].get(data) != simdjson::SUCCESS) return;
    for (auto field : data) {
      const std::string_view field_name = field.unescaped_key();
      if (std::string_view text; field.value().get(text) == simdjson::SUCCESS) visit(field_name, text);
    }
  });
}

std::optional<std::string> event_scanner::read_field(std::string_view json, std::string_view pointer) {
  return parser_->read_document(json, [&](ondemand::document& document) -> std::optional<std::string> {
    ondemand::value actual;
    if (document.at_pointer(pointer).get(actual) != simdjson::SUCCESS) return std::nullopt;
    if (actual.type() == ondemand::json_type::string) return std::string{actual.get_string().value()};
    return std::string{trim_whitespace(simdjson::to_json_string(actual).value())};
  });
}

}  // namespace windlass::client
