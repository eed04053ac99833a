#define CAF_SUITE filter
#include "runtime/base/text.hpp"
#include "tests/support/decoding.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

block_content make_traffic() {
  return {.transactions = {{{{"token"_n, "transfer"_n},
                             {.account = "token"_n, .action_name = "transfer"_n, .receiver = "shop"_n},
                             {.account = "token.fake"_n, .action_name = "issue"_n, .actor = "mallory"_n}}}},
          .rows = {{"token"_n, "accounts"_n}, {"shop"_n, "orders"_n}},
          .native_tables = {{"permission_link", {{true, std::string(33, '\0')}}}}};
}

/// Returns one letter for each event of `make_traffic` that `policy` publishes: (t)ransfer, (n)otification, (i)ssue,
/// (a)ccounts, (o)rders, (l)ink.
std::string get_published_letters(model::publish_policy policy) {
  const auto all_events = block_decoder{}.decode_content(make_traffic());
  block_decoder decoder{{.handshake = get_handshake(), .policy = std::move(policy)}};
  const auto events = decoder.decode_content(make_traffic());
  std::string letters;
  for (const auto& event : events) {
    for (std::size_t i = 0; i < all_events.size(); ++i)
      if (get_json_text(event, "/event_id") == get_json_text(all_events[i], "/event_id")) letters += "tniaol"[i];
    CAF_CHECK_EQUAL(get_json_text(event, "/last_in_block"), &event == &events.back() ? "true" : "absent");
  }
  CAF_CHECK_EQUAL(decoder.counts.decoded_payload_count, events.size());
  return letters;
}

}  // namespace

CAF_TEST(a contract list excludes native tables unless they are listed too) {
  CAF_CHECK_EQUAL(get_published_letters({}), "tniaol");
  CAF_CHECK_EQUAL(get_published_letters({.contracts = {"token"}}), "tna");
  CAF_CHECK_EQUAL(get_published_letters({.contracts = {"token*"}, .native_tables = {{"permission*"}}}), "tnial");
  CAF_CHECK_EQUAL(get_published_letters({.contracts = {"nobody"}}), "");
  CAF_CHECK_EQUAL(get_published_letters({.native_tables = {{"code"}}}), "tniao");
}

CAF_TEST(an event is included if it matches all fields of at least one rule) {
  CAF_CHECK_EQUAL(get_published_letters({.include = {{.contract = {"token"}, .action = {"transfer", "issue"}}}}), "tn");
  CAF_CHECK_EQUAL(get_published_letters({.include = {{.receiver = {"shop"}}, {.table = {"*ders"}}}}), "no");
  CAF_CHECK_EQUAL(get_published_letters({.contracts = {"shop"}, .include = {{.actor = {"m*y"}}}}), "io");
}

CAF_TEST(exclusion takes precedence over inclusion) {
  CAF_CHECK_EQUAL(get_published_letters({.contracts = {"token*"}, .exclude = {{.contract = {"*.fake"}}}}), "tna");
  CAF_CHECK_EQUAL(get_published_letters({.exclude = {{.action = {"*"}}}}), "aol");
  CAF_CHECK_EQUAL(get_published_letters({.includes_notifications = false}), "tiaol");
}

CAF_TEST(a setabi that is filtered out still updates the ABI) {
  block_decoder decoder{{.handshake = get_handshake(), .policy = {.contracts = {"alpha"}}}};
  const auto events = decoder.decode_content(
      {.transactions = {{{make_setabi_action("alpha"_n, make_abi("item{a:uint8}")), {"alpha"_n, "note"_n, "\7"}}}}});
  CAF_CHECK_EQUAL(join_json_fields(events, "/data"), R"({"a":7})");
}

CAF_TEST(every block ends with a block event that counts the published events) {
  block_decoder decoder{
      {.handshake = get_handshake(), .policy = {.contracts = {"shop"}, .includes_block_events = true}}};
  const auto events = decoder.decode(std::array{make_model_block(make_traffic(), 7), make_model_block({}, 8)});
  CAF_CHECK_EQUAL(join_json_fields(events, "/kind"), "delta block block");
  CAF_CHECK_EQUAL(join_json_fields(events, "/event_count"), "absent 1 0");
  CAF_CHECK_EQUAL(join_json_fields(events, "/last_in_block"), "absent true true");
  CAF_CHECK_EQUAL(join_json_fields(events, "/producer"), "absent producer producer");
}
