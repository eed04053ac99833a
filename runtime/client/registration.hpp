// A subscription's record in `parser2:subs`.
#pragma once

#include <windlass/client.hpp>

#include "runtime/client/subscription.hpp"

namespace windlass::client {

struct registration {
  std::string filters_json = "[]";
  std::string filters_text = "*";  ///< In the syntax of `--filter`.
  std::string start_from;
  std::string registered_at;
  bool is_windlass_client = false;
};

void register_subscription(redis::connection& redis, const subscription& subscription, const options& consumer_options);
/// Returns the `filters` of the record.
std::string serialize_filters(const std::vector<filter>& filters);
bool is_registered(redis::connection& redis, const subscription& subscription);

/// Returns the registrations by subscription id. A record that cannot be parsed has the default values.
std::map<std::string, registration> read_registrations(redis::connection& redis, const redis::key_set& keys);

}  // namespace windlass::client
