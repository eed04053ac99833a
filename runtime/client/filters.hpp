// Validates, matches and parses filters. The fields of each event kind are the same as in parser2.
#pragma once

#include <array>

#include "runtime/client/event_scanner.hpp"

namespace windlass::client {

/// Maps a name field of `filter` to the corresponding field of `event_header`.
struct filter_field {
  std::string_view name;
  std::string filter::* filter_member;
  std::string_view event_header::* header_member;
};

inline constexpr std::array<filter_field, 6> filter_fields{{
    {"account", &filter::account, &event_header::account},
    {"name", &filter::name, &event_header::name},
    {"receiver", &filter::receiver, &event_header::receiver},
    {"code", &filter::code, &event_header::code},
    {"table", &filter::table, &event_header::table},
    {"scope", &filter::scope, &event_header::scope},
}};

inline bool is_wildcard(std::string_view pattern) {
  return pattern.empty() || pattern == "*";
}

/// Throws a `refused` error if `event_filter` sets a field that its kind does not have, or has an invalid Antelope
/// name.
void validate_filter(const filter& event_filter);

bool matches_name_fields(const filter& event_filter, const event_header& header);

/// Parses expressions such as `kind=action,account=eosio.token,data.to=bob`. The value in `data.ok=true` can be a
/// boolean or a string, so such an expression produces one filter for each interpretation.
std::vector<filter> parse_filters(const std::vector<std::string>& expressions);

}  // namespace windlass::client
