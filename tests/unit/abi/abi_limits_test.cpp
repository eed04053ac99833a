// Any account can deploy an arbitrary ABI. These tests check each limit in a process with limited memory and CPU time.
#define CAF_SUITE abi_limits
#include "runtime/replay/capture.hpp"
#include "tests/support/decoding.hpp"
#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

struct resource_limit_fixture {
  /// Runs `windlass decode` on a capture of one result.
  run_result run_decode_command(const std::string& result, const std::string& handshake_json = get_handshake()) const {
    replay::capture_writer capture{files.get_path("capture"), handshake_json, {.chain_id = digest{}}};
    capture.write('\1' + result);
    capture.close();
    // A sanitizer reserves terabytes of address space.
    return run_process({"prlimit", "--cpu=30", is_sanitized ? "--as=unlimited" : "--as=400000000",
                        get_program_path("windlass"), "decode", files.get_path("capture")});
  }

  /// Returns the events of `count` actions with `payload`, decoded with `abi`.
  std::vector<std::string> decode_actions(const std::string& abi, const std::string& payload,
                                          std::size_t count = 1) const {
    const block_content content{.transactions = {{{make_setabi_action("alpha"_n, abi)}},
                                                 {std::vector(count, action_spec{"alpha"_n, "note"_n, payload})}}};
    const auto decoded = run_decode_command(pack_blocks_result(make_stored_block(content, 100)));
    CAF_CHECK_EQUAL(decoded.err, "");
    auto events = split_lines(decoded.out);
    CAF_REQUIRE_EQUAL(events.size(), count + 1);
    events.erase(events.begin());
    return events;
  }

  std::string get_decode_error(const std::string& schema, const std::string& payload = "\1") const {
    return join_json_fields(decode_actions(make_abi(schema), payload), "/decode_error");
  }

  temporary_directory files;
};

/// Returns a schema whose output doubles at each of `levels` levels without consuming input.
std::string make_doubling_schema(int levels) {
  std::string schema = "item=t0";
  for (int i = 0; i < levels; ++i) schema += fmt::format(" t{0}{{a:t{1},b:t{1}}}", i, i + 1);
  return schema + fmt::format(" t{}{{}}", levels);
}

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_resource_limits, resource_limit_fixture)

CAF_TEST(nesting beyond the depth limit is a decode error) {
  const auto levels = limits::nesting_depth / 2;  // Each level is a struct and an optional.
  CAF_CHECK_EQUAL(get_decode_error("item{next:item?}", std::string(levels - 1, '\1') + '\0'), "absent");
  CHECK_CONTAINS(get_decode_error("item{next:item?}", std::string(1'000'000, '\1')), "nested too deeply");
  CHECK_CONTAINS(get_decode_error("item{self:item}"), "nested too deeply");
}

CAF_TEST(output that consumes no input is limited) {
  CHECK_CONTAINS(get_decode_error(make_doubling_schema(90)), "out of proportion");
  CHECK_CONTAINS(get_decode_error("item=none[][] none{}", "\x7f" + repeat_text(127, "\xff\x01")), "out of proportion");
  CHECK_CONTAINS(get_decode_error("item=none[4000000000] none{}"), "longer than the data");
  CHECK_CONTAINS(
      get_decode_error("item=one[] one{" + std::string(100'000, 'k') + ":bool}", "\x7f" + std::string(127, '\0')),
      "out of proportion");
}

CAF_TEST(each empty payload in a block produces at most the base output budget) {
  for (const auto levels : {7, 9}) {
    std::size_t output_bytes = 0;
    const auto events = decode_actions(make_abi(make_doubling_schema(levels)), "", 20'000);
    for (const auto& event : events) output_bytes += event.size();
    CAF_CHECK_EQUAL(events.front().contains("out of proportion"), levels == 9);
    CAF_CHECK_EQUAL(events.back().contains("out of proportion"), levels == 9);
    CAF_CHECK_LESS(output_bytes, (limits::payload_output_base_bytes + 1000) * events.size());
  }
}

CAF_TEST(a large payload has a lower output budget per input byte) {
  const auto schema = "item=one[] one{" + std::string(40, 'k') + ":bool}";
  const auto make_payload = [](std::size_t count) {
    return packer{}.write_prefixed_bytes(std::string(count, '\1')).str();
  };
  CAF_CHECK_EQUAL(get_decode_error(schema, make_payload(20'000)), "absent");
  CHECK_CONTAINS(get_decode_error(schema, make_payload(100'000)), "out of proportion");
}

CAF_TEST(notifications exhaust a budget only for their own contract and transaction) {
  block_decoder decoder;
  const auto abi = make_abi("item=one[] one{" + std::string(40, 'k') + ":bool}");
  for (const auto contract : {"alpha"_n, "beta"_n}) decoder.install_abi(contract, abi);
  const action_spec large{"alpha"_n, "note"_n, packer{}.write_prefixed_bytes(std::string(8000, '\1')).str()};
  std::vector repeated(100, large);
  repeated.push_back({"beta"_n, "note"_n, large.data});
  const auto events = decoder.decode_content({.transactions = {{repeated}, {{large}}}});
  const auto is_decoded = [&](std::size_t index) { return !events.at(index).contains("decode_error"); };
  CAF_CHECK(is_decoded(0));
  CAF_CHECK(!is_decoded(99));
  CAF_CHECK(is_decoded(100));
  CAF_CHECK(is_decoded(101));
}

CAF_TEST(an ABI that exceeds a size limit is rejected) {
  CHECK_CONTAINS(get_decode_error("item=bool " + std::string(limits::abi_bytes, 'a') + "=bool"), "unreadable");
  CHECK_CONTAINS(get_decode_error("item(" + repeat_text(limits::abi_items, "bool|") + "bool)"), "unreadable");
  CHECK_CONTAINS(get_decode_error("item=bool" + std::string(limits::type_name_bytes, '?')), "too long");
}

CAF_TEST(the largest ABI compiles) {
  std::string schema = "item=bool";
  for (std::size_t i = 0; i < limits::abi_items / 4; ++i)
    schema += fmt::format(" s{0}<s{1}{{a:s{1}{2}}}", i, i + 1, std::string(200, '?'));
  CAF_CHECK_EQUAL(get_decode_error(schema + " item=s0?", std::string(1, '\0')), "absent");
}

CAF_TEST(the length of a WebAuthn key is limited to prevent quadratic time) {
  const auto make_key = [](std::size_t bytes) {
    return packer{}.write_bytes('\2' + std::string(34, 'k')).write_prefixed_bytes(repeat_text(bytes, "h")).str();
  };
  CAF_CHECK_EQUAL(get_decode_error("item=public_key", make_key(500)), "absent");
  CHECK_CONTAINS(get_decode_error("item=public_key", make_key(1'000'000)), "too long");
}

CAF_TEST(a declared length is not allocated before its bytes arrive) {
  const auto head = ship::pack_message(model::result_header{.block = {{100}}}).substr(1);
  const auto make_result_with_length = [&](std::uint64_t bytes) {
    return packer{}.write_bytes(head).write_value(false).write_value(true).write_varuint(bytes).str();
  };
  CHECK_COMMAND_FAILED(run_decode_command(make_result_with_length(limits::message_bytes + 1)), "100",
                       std::to_string(limits::message_bytes));
  CHECK_COMMAND_FAILED(run_decode_command(make_result_with_length(limits::message_bytes - 1)), "ends early");
  CHECK_COMMAND_FAILED(run_decode_command(head, std::string(limits::handshake_bytes + 1, ' ')), "handshake");
}

CAF_TEST_FIXTURE_SCOPE_END()
