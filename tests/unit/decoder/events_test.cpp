// Tests which events a block produces, and which ABI decodes each payload.
#define CAF_SUITE events
#include "tests/support/decoding.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

using transaction_status = transaction_spec::outcome;

action_spec make_action(name receiver = {}) {
  return {.account = "alpha"_n, .action_name = "note"_n, .data = "\7", .receiver = receiver};
}

row_spec make_row(std::uint64_t key, bool is_present = true) {
  return {.code = "alpha"_n, .table = "items"_n, .key = key, .value = "\7", .is_present = is_present};
}

std::string make_abi_with_field(const std::string& field) {
  return make_abi("item{" + field + ":uint8}");
}

struct contract_fixture : block_decoder {
  contract_fixture()
      : block_decoder{{.handshake = get_handshake(), .policy = {.native_tables = {{"perm*", "later"}}}}} {
    install_abi("alpha"_n, make_abi_with_field("old"));
  }
};

/// Returns the part of each event id that follows the block id.
std::string get_id_suffixes(const std::vector<std::string>& events) {
  std::string suffixes;
  for (const auto& event : events) suffixes += join_json_fields({event}, "/event_id").substr(64 + 24) + ' ';
  return suffixes;
}

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_a_contract, contract_fixture)

CAF_TEST(actions precede rows and only the last event has last_in_block) {
  const auto events = decode_content({.transactions = {{{make_action()}}}, .rows = {make_row(1), make_row(2)}});
  CAF_CHECK_EQUAL(join_json_fields(events, "/kind"), "action delta delta");
  CAF_CHECK_EQUAL(join_json_fields(events, "/last_in_block"), "absent absent true");
  CAF_CHECK_EQUAL(join_json_fields({events[0]}, "/block_time"), "2026-08-13T00:00:01.500");
  CAF_CHECK(decode_content({}).empty());
}

CAF_TEST(two equal transfers with their notifications are six events of which two are primary) {
  const auto events =
      decode_content({.transactions = {{{make_action(), make_action("bob"_n), make_action("carol"_n), make_action(),
                                         make_action("bob"_n), make_action("carol"_n)}}}});
  CAF_CHECK_EQUAL(join_json_fields(events, "/receipt/receiver"), "alpha bob carol alpha bob carol");
  CAF_CHECK_EQUAL(get_id_suffixes(events), "100000000 100000001 100000002 100000003 100000004 100000005 ");
}

CAF_TEST(a failed transaction has no events and changes no ABI but its onerror action is published) {
  const std::vector failed_actions{make_action(), make_setabi_action("alpha"_n, make_abi_with_field("never"))};
  block_content content;
  for (const auto outcome : {transaction_status::soft_fail, transaction_status::hard_fail, transaction_status::delayed,
                             transaction_status::expired})
    content.transactions.push_back({failed_actions, outcome});
  content.transactions.push_back({{{"eosio"_n, "onerror"_n}}, transaction_status::executed, {{failed_actions}}});
  content.transactions.push_back({{make_action()}});
  const auto events = decode_content(content);
  CAF_CHECK_EQUAL(join_json_fields(events, "/name"), "onerror note");
  CAF_CHECK_EQUAL(join_json_fields(events, "/data"), R"({} {"old":7})");
}

CAF_TEST(each payload is decoded with the ABI that is active at its position in the block) {
  const auto events = decode_content(
      {.transactions = {{{make_action(), make_setabi_action("alpha"_n, make_abi_with_field("mid")), make_action()}},
                        {{make_setabi_action("alpha"_n, make_abi_with_field("end"))}}},
       .rows = {make_row(1, false), make_row(2)},
       .accounts = {{"alpha"_n, make_abi_with_field("end")}}});
  CAF_CHECK_EQUAL(join_json_fields({events.at(0), events.at(2)}, "/data"), R"({"old":7} {"mid":7})");
  CAF_CHECK_EQUAL(join_json_fields({events.at(4), events.at(5)}, "/value"), R"({"old":7} {"end":7})");
}

CAF_TEST(an empty or unreadable ABI replaces the previous ABI of the account) {
  const auto events = decode_content({.transactions = {{{make_setabi_action("alpha"_n, "junk"), make_action(),
                                                         make_setabi_action("alpha"_n, ""), make_action()}}}});
  CAF_CHECK_EQUAL(join_json_fields({events.at(1)}, "/decode_error"), "the ABI of alpha is unreadable");
  CAF_CHECK_EQUAL(join_json_fields({events.at(3)}, "/decode_error"), "alpha has no ABI");
}

CAF_TEST(an action or table name is never used as a type name) {
  const auto events = decode_content({.transactions = {{{{"alpha"_n, "item"_n, "\7"}, {"alpha"_n, "item"_n}}}},
                                      .rows = {{.code = "alpha"_n, .table = "item"_n, .key = 1, .value = "\7"}}});
  CAF_CHECK_EQUAL(join_json_fields(events, "/decode_error"),
                  "the ABI of alpha has no action item absent the ABI of alpha has no table item");
  CAF_CHECK_EQUAL(join_json_fields(events, "/raw_hex"), "07 absent 07");
  CAF_CHECK_EQUAL(counts.decode_error_count, 2U);
}

CAF_TEST(the output of other payloads does not change the outcome of a payload) {
  install_abi("alpha"_n, make_abi("item=seat[] seat{is_reserved:bool,price_tier:uint8}"));
  install_abi("beta"_n, make_abi("item=none[] none{}"));
  const auto seats = packer{}.write_varuint(100).write_bytes(std::string(200, '\1')).str();
  const action_spec sale{.account = "alpha"_n, .action_name = "note"_n, .data = seats, .return_value = seats};
  auto notification = sale;
  notification.receiver = "beta"_n;
  const action_spec expansion{"beta"_n, "note"_n, packer{}.write_varuint(800).str()};

  // In both cases the other payloads produce 33 MiB of field names and punctuation.
  for (const auto& [other, count] : {std::pair{expansion, 8700U}, {notification, 4000U}}) {
    const auto events = decode_content({.transactions = {{std::vector(count, other)}, {{sale}}},
                                        .rows = {{.code = "alpha"_n, .table = "items"_n, .key = 1, .value = seats}}});
    CAF_CHECK_EQUAL(get_json_text(events.at(count), "/data/99/price_tier"), "1");
    CAF_CHECK_EQUAL(get_json_text(events.at(count), "/return_value/99/price_tier"), "1");
    CAF_CHECK_EQUAL(get_json_text(events.at(count + 1), "/value/99/price_tier"), "1");
  }
  CAF_CHECK_EQUAL(counts.decode_error_count, 0U);
}

CAF_TEST(a memo truncated inside a character decodes and keeps its raw bytes) {
  const auto event = decode_note_action(make_abi("item{memo:string}"), "\4hi\xf0\x9f\x98\x80");
  CAF_CHECK_EQUAL(get_json_text(event, "/data/memo"), "\"hi\xef\xbf\xbd\"");
  CAF_CHECK_EQUAL(join_json_fields({event}, "/raw_hex"), "046869f09f9880");
}

CAF_TEST(invalid UTF8 in console output is replaced and adds no raw_hex) {
  auto console_action = make_action();
  console_action.console = "a\xff\n";
  const auto events = decode_content({.transactions = {{{console_action, make_action()}}}});
  CAF_CHECK_EQUAL(join_json_fields(events, "/console"), "a\xef\xbf\xbd\\n ");
  CAF_CHECK_EQUAL(join_json_fields(events, "/raw_hex"), "absent absent");
}

CAF_TEST(a return value is also published as hex unless it decodes exactly) {
  block_content content{.transactions = {{{make_action(), make_action(), make_action(), {"alpha"_n, "other"_n}}}}};
  auto& actions = content.transactions[0].actions;
  actions[1].return_value = "\1";
  actions[2].return_value = "\1\2";
  actions[3].return_value = "\3";
  const auto events = decode_content(content);
  CAF_CHECK_EQUAL(join_json_fields(events, "/return_value"), R"(absent {"old":1} {"old":1} absent)");
  CAF_CHECK_EQUAL(join_json_fields(events, "/return_value_hex"), "absent absent 0102 03");
}

CAF_TEST(a row with scope zero is published and a reinserted key has two distinct event ids) {
  auto unscoped = make_row(UINT64_MAX);
  unscoped.scope = {};
  CAF_CHECK_EQUAL(
      get_id_suffixes(decode_content({.rows = {make_row(1, false), make_row(2, false), make_row(1), unscoped}})),
      "alpha:main:items:1:removed alpha:main:items:2 alpha:main:items:1 alpha::items:18446744073709551615 ");
}

CAF_TEST(a malformed native row becomes a raw event and does not affect other rows) {
  const auto link = packer{}
                        .write_varuint(0)
                        .write_value("alice"_n)
                        .write_value("alpha"_n)
                        .write_value("note"_n)
                        .write_value("active"_n)
                        .str();
  const auto events =
      decode_content({.native_tables = {{"permission_link", {{true, link}, {true, link.substr(0, 9)}, {true, "\x09"}}},
                                        {"later", {{true, link}}}}});
  CAF_CHECK_EQUAL(join_json_fields(events, "/lookup_key"), "alice:alpha:note #1 #2 #0");
  CAF_CHECK_EQUAL(join_json_fields(events, "/data/required_permission"), "active absent absent absent");
  CAF_CHECK_EQUAL(join_json_fields({events.at(1)}, "/decode_error"), "the data ends early at code");
}

CAF_TEST(a block that cannot be parsed is an error and never an empty block) {
  auto block = make_model_block({.transactions = {{{make_action()}}}, .rows = {make_row(1)}});
  block.deltas.truncate(block.deltas.size() - 1);
  CHECK_ERROR(decode(block), malformed, "100");
  block.traces.data()[1] = 9;  // The version of the transaction trace.
  CHECK_ERROR(decode(block), unsupported_protocol, "transaction_trace");
}

CAF_TEST_FIXTURE_SCOPE_END()

CAF_TEST(a block event has a null producer when only its time is known) {
  block_decoder decoder{{.handshake = get_handshake(), .policy = {.includes_block_events = true}}};
  std::array blocks{make_model_block({}, 100), make_model_block({}, 101)};
  blocks[1].metadata.producer = {};
  const auto events = decoder.decode(blocks);
  CAF_CHECK_EQUAL(join_json_fields(events, "/producer"), "producer null");
  CAF_CHECK_EQUAL(join_json_fields({events.at(1)}, "/block_time"), "2026-08-13T00:00:01.500");
}
