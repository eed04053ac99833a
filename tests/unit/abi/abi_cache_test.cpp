// The cost of an ABI must not depend on how often it is used, however many others compete for the cache.
#define CAF_SUITE abi_cache
#include <malloc.h>

#include <map>

#include "runtime/abi/abi_disk_cache.hpp"
#include "runtime/replay/capture.hpp"
#include "tests/support/decoding.hpp"
#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

name make_account(std::size_t index) {
  return name{(index + 1) << 4};
}

/// `item` decodes "\7\0" as `{"f<index>":7,"rest":null}`, and `rest` refers to types that compile to about 1.8 MiB.
std::string make_complex_abi(std::size_t index) {
  std::string fields;
  for (int field = 0; field < 250; ++field) fields += fmt::format("f:t{}{},", field, std::string(250, '?'));
  return make_abi(fmt::format("item{{f{}:uint8,rest:large?}} large{{{}}}", index, fields));
}

/// Returns an ABI with the same `item`, and `padding_bytes` that no type refers to.
std::string make_padded_abi(std::size_t index, std::size_t padding_bytes) {
  return make_abi(fmt::format("item{{f{}:uint8,rest:bool?}} {}=bool", index, std::string(padding_bytes, 'p')));
}

action_spec make_call(std::size_t index) {
  return {make_account(index), "note"_n, std::string{"\7\0", 2}};
}

std::size_t get_heap_bytes() {
  const auto heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

abi::compiled_abi_ptr compile_abi(const std::string& packed) {
  return std::make_shared<const abi::compiled_abi>(abi::unpack_definition(packed).value());
}

/// Returns the label of the first field of `item`.
std::string get_first_label(const std::optional<abi::compiled_abi_ptr>& loaded) {
  if (!loaded) return "absent";
  const auto& compiled = **loaded;
  return std::string{compiled.get_text(compiled.get_members(*compiled.find_action_type("note"_n)).front().label)};
}

/// A decoder with a bounded cache, and a map of ABIs that replaces Redis.
struct cache_fixture {
  explicit cache_fixture(std::size_t cache_bytes = limits::abi_cache_bytes) : cache{cache_bytes} {}

  void store_abi(std::size_t index, const std::string& packed) {
    stored_abis[compute_sha256(packed)] = packed;
    const model::catalog_edit edit{make_account(index), model::known_abi{compute_sha256(packed)}};
    catalogs.observed = catalogs.observed.copy_with_edits({&edit, 1});
  }

  /// Decodes one block as one batch, and supplies missing ABIs as the decoder pool does.
  std::vector<std::string> decode_actions(const std::vector<action_spec>& actions) {
    const auto block = make_model_block({.transactions = {{actions}}});
    std::vector<model::abi_blob_ptr> fetched_abis;
    auto result = decoders.decode({&block, 1}, catalogs, cache);
    while (!result.missing_abis.hashes.empty()) {
      for (const auto& hash : result.missing_abis.hashes) fetched_abis.push_back(cache.add_abi(stored_abis.at(hash)));
      result = decoders.decode({&block, 1}, catalogs, cache);
    }
    fetch_count += fetched_abis.size();
    std::vector<std::string> events;
    result.encoded.for_each_payload([&](std::string_view event) { events.emplace_back(event); });
    return events;
  }

  /// Calls the accounts `first` to `first + call_count - 1`, modulo the number of stored ABIs.
  void check_calls(std::size_t first, std::size_t call_count) {
    std::vector<action_spec> actions(call_count);
    for (std::size_t i = 0; i < call_count; ++i) actions[i] = make_call((first + i) % stored_abis.size());
    const auto events = decode_actions(actions);
    CAF_REQUIRE_EQUAL(events.size(), call_count);
    for (std::size_t i = 0; i < call_count; ++i)
      CAF_REQUIRE_EQUAL(get_json_text(events[i], "/data"),
                        fmt::format(R"({{"f{}":7,"rest":null}})", (first + i) % stored_abis.size()));
  }

  dual_format_decoder decoders{{.handshake = get_handshake()}};
  model::abi_catalogs catalogs;
  abi::abi_cache cache;
  std::map<digest, std::string> stored_abis;
  std::size_t fetch_count = 0;
};

}  // namespace

CAF_TEST(compiled ABIs that exceed the cache are compiled once in one block or in many) {
  constexpr std::size_t account_count = 30;
  cache_fixture fixture;
  for (std::size_t i = 0; i < account_count; ++i) fixture.store_abi(i, make_complex_abi(i));
  fixture.check_calls(0, 4 * account_count);
  for (std::size_t i = 0; i < 2 * account_count; ++i) fixture.check_calls(i, 1);
  CAF_CHECK_EQUAL(fixture.cache.get_usage().miss_count, account_count);
  CAF_CHECK_LESS_OR_EQUAL(fixture.cache.get_usage().bytes, limits::abi_cache_bytes);
}

CAF_TEST(packed ABIs that exceed the cache are fetched once) {
  constexpr std::size_t account_count = 12;
  cache_fixture fixture{limits::mib};
  for (std::size_t i = 0; i < account_count; ++i) fixture.store_abi(i, make_padded_abi(i, 300 * limits::kib));
  for (std::size_t i = 0; i < 5 * account_count; ++i) fixture.check_calls(i, 1);
  CAF_CHECK_EQUAL(fixture.fetch_count, account_count);
  CAF_CHECK_EQUAL(fixture.cache.get_usage().miss_count, account_count);
}

CAF_TEST(unreadable ABIs that exceed the cache are fetched once) {
  constexpr std::size_t account_count = 6;
  cache_fixture fixture{limits::mib};
  for (std::size_t i = 0; i < account_count; ++i) fixture.store_abi(i, std::string(300 * limits::kib + i, '\1'));
  for (std::size_t i = 0; i < 3 * account_count; ++i)
    CHECK_CONTAINS(fixture.decode_actions({make_call(i % account_count)}).at(0), "is unreadable");
  CAF_CHECK_EQUAL(fixture.fetch_count, account_count);
}

CAF_TEST(ABIs that one block sets repeatedly are compiled once) {
  constexpr std::size_t abi_count = 4;
  cache_fixture fixture{limits::mib};
  fixture.catalogs.observed.is_complete = true;
  std::vector<action_spec> actions;
  for (std::size_t i = 0; i < 3 * abi_count; ++i) {
    actions.push_back(make_setabi_action(make_account(i % 2), make_complex_abi(i % abi_count)));
    actions.push_back(make_call(i % 2));
  }
  const auto events = fixture.decode_actions(actions);
  for (std::size_t i = 0; i < 3 * abi_count; ++i)
    CAF_CHECK_EQUAL(get_json_text(events.at(2 * i + 1), fmt::format("/data/f{}", i % abi_count)), "7");
  CAF_CHECK_EQUAL(fixture.cache.get_usage().miss_count, abi_count);
}

CAF_TEST(many small ABIs allocate no more than the budget of the cache) {
  constexpr std::size_t account_count = 22'000;
  constexpr std::size_t accounts_per_block = 500;
  constexpr std::size_t cache_bytes = 4 * limits::mib;
  cache_fixture fixture{cache_bytes};
  for (std::size_t i = 0; i < account_count; ++i) fixture.store_abi(i, make_padded_abi(i, 1));
  fixture.check_calls(0, accounts_per_block);  // Allocates the buffers of the JSON parsers.
  const auto heap_limit = get_heap_bytes() - fixture.cache.get_usage().bytes + cache_bytes;
  std::size_t peak_heap_bytes = 0;
  for (std::size_t first = 0; first < account_count; first += accounts_per_block) {
    fixture.check_calls(first, accounts_per_block);
    peak_heap_bytes = std::max(peak_heap_bytes, get_heap_bytes());
  }
  CAF_CHECK_EQUAL(fixture.cache.get_usage().miss_count, account_count);
  if (!is_sanitized) CAF_CHECK_LESS_OR_EQUAL(peak_heap_bytes, heap_limit);  // ASan does not report to mallinfo2.
}

CAF_TEST(the disk cache evicts its oldest compiled ABIs) {
  abi::abi_disk_cache disk{32 * limits::mib};
  const auto large_abi = compile_abi(make_complex_abi(1));
  disk.store_compiled_abi(compute_sha256("small"), compile_abi(make_padded_abi(2, 1)));
  disk.store_compiled_abi(compute_sha256("large"), large_abi);
  const auto mapped = disk.load_compiled_abi(compute_sha256("large"));
  CAF_CHECK_EQUAL(get_first_label(disk.load_compiled_abi(compute_sha256("small"))), "f2");

  for (int i = 0; i < 20; ++i) disk.store_compiled_abi(compute_sha256(std::to_string(i)), large_abi);
  CAF_CHECK_EQUAL(get_first_label(disk.load_compiled_abi(compute_sha256("small"))), "absent");
  CAF_CHECK_EQUAL(get_first_label(disk.load_compiled_abi(compute_sha256("large"))), "absent");
  CAF_CHECK_EQUAL(get_first_label(disk.load_compiled_abi(compute_sha256("19"))), "f1");
  CAF_CHECK_EQUAL(get_first_label(mapped), "f1");
}

CAF_TEST(the index of the disk cache has a bounded number of entries) {
  abi::abi_disk_cache disk;
  for (std::size_t i = 0; i <= limits::abi_disk_cache_entries; ++i)
    disk.store_compiled_abi(compute_sha256(std::to_string(i)), nullptr);
  CAF_CHECK(!disk.load_compiled_abi(compute_sha256("0")).has_value());
  CAF_CHECK(disk.load_compiled_abi(compute_sha256(std::to_string(limits::abi_disk_cache_entries))).has_value());
}

CAF_TEST(an unusable temporary directory causes one warning and the same events) {
  constexpr std::size_t account_count = 30;
  block_content content{.transactions = {{}}};
  for (std::size_t i = 0; i < account_count; ++i)
    content.transactions[0].actions.push_back(make_setabi_action(make_account(i), make_complex_abi(i)));
  for (std::size_t i = 0; i < 2 * account_count; ++i)
    content.transactions[0].actions.push_back(make_call(i % account_count));
  const temporary_directory files;
  replay::capture_writer capture{files.get_path("capture"), get_handshake(), {.chain_id = digest{}}};
  capture.write('\1' + pack_blocks_result(make_stored_block(content, 100)));
  capture.close();

  const auto expected = run_windlass({"decode", files.get_path("capture")}, {"TMPDIR=" + files.get_path()});
  const auto actual = run_windlass({"decode", files.get_path("capture")}, {"TMPDIR=" + files.get_path("missing")});
  CAF_CHECK_EQUAL(expected.err, "");
  CAF_CHECK_EQUAL(count_occurrences(R"(":7,"rest":null})", expected.out), 2 * account_count);
  CAF_CHECK(actual.out == expected.out);
  CAF_CHECK_EQUAL(count_occurrences(files.get_path("missing"), actual.err), 1U);
}
