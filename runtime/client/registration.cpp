#include "runtime/client/registration.hpp"

#include <nlohmann/json.hpp>

#include "runtime/client/filters.hpp"

namespace windlass::client {
namespace {

using json = nlohmann::ordered_json;

constexpr std::string_view client_name = "windlass";

std::string serialize_json(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::string to_string(const json& value) {
  if (value.is_null()) return "";
  return value.is_string() ? value.get<std::string>() : serialize_json(value);
}

json serialize_filter(const filter& event_filter) {
  json record{{"kind", get_kind_name(event_filter.kind)}};
  for (const auto& field : filter_fields)
    if (const auto& pattern = event_filter.*field.filter_member; !pattern.empty())
      record[std::string{field.name}] = pattern;
  for (const auto& field : event_filter.data)
    std::visit([&](const auto& value) { record["data"][field.first] = value; }, field.second);
  return record;
}

json make_filter_records(const std::vector<filter>& filters) {
  auto records = json::array();
  for (const auto& event_filter : filters) records.push_back(serialize_filter(event_filter));
  return records;
}

std::string describe_fields(const json& fields, const std::string& prefix) {
  std::string text;
  for (const auto& field : fields.items()) {
    const auto field_name = prefix + field.key();
    if (!text.empty()) text += ',';
    text +=
        field_name == "data" ? describe_fields(field.value(), "data.") : field_name + '=' + to_string(field.value());
  }
  return text;
}

registration parse_registration(const std::string& text) {
  auto record = json::parse(text, nullptr, false);
  if (!record.is_object()) return {};
  registration result{.start_from = to_string(record["startFrom"]),
                      .registered_at = to_string(record["registeredAt"]),
                      .is_windlass_client = to_string(record["client"]) == client_name};
  if (const auto& filters = record["filters"]; filters.is_array() && !filters.empty()) {
    result.filters_json = serialize_json(filters);
    result.filters_text.clear();
    for (const auto& event_filter : filters)
      result.filters_text += (result.filters_text.empty() ? "" : " ") + describe_fields(event_filter, "");
  }
  return result;
}

}  // namespace

void register_subscription(redis::connection& redis, const subscription& subscription,
                           const options& consumer_options) {
  json record{
      {"subId", subscription.id},
      {"filters", make_filter_records(consumer_options.filters)},
      {"startFrom", consumer_options.start.from == start_point::origin::block ? consumer_options.start.block_num : 0},
      {"registeredAt", format_utc_timestamp(get_unix_time_ms())},
      {"client", client_name}};
  if (consumer_options.start.from == start_point::origin::end) record["startFrom"] = "last_known";
  if (consumer_options.start.from == start_point::origin::automatic) record["startFrom"] = "auto";
  redis.call({"HSET", subscription.index_keys.get_subscriptions_key(), subscription.id, serialize_json(record)});
}

std::string serialize_filters(const std::vector<filter>& filters) {
  return serialize_json(make_filter_records(filters));
}

bool is_registered(redis::connection& redis, const subscription& subscription) {
  return redis.call({"HEXISTS", subscription.index_keys.get_subscriptions_key(), subscription.id}).number == 1;
}

std::map<std::string, registration> read_registrations(redis::connection& redis, const redis::key_set& keys) {
  std::map<std::string, registration> registrations;
  for (const auto& [id, record] : redis.call({"HGETALL", keys.get_subscriptions_key()}).to_field_map())
    registrations[id] = parse_registration(record);
  return registrations;
}

}  // namespace windlass::client
