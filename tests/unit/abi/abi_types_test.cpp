#define CAF_SUITE abi_types
#include <cmath>

#include "runtime/abi/abi_json.hpp"
#include "runtime/base/text.hpp"
#include "tests/support/decoding.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;
using namespace std::string_literals;

namespace {

struct wharfkit_fixture : block_decoder {
  explicit wharfkit_fixture(model::number_format numbers = model::number_format::wharfkit)
      : block_decoder{{.handshake = get_handshake(), .policy = {.number_format = numbers}}} {}

  /// Returns the decoded value, with ` +raw` if the event also has `raw_hex`, or else the decode error.
  std::string decode_with_abi(std::string_view abi, const std::string& payload) {
    const auto event = decode_note_action(abi, payload);
    if (auto error = join_json_fields({event}, "/decode_error"); error != "absent") return error;
    return get_json_text(event, "/data") + (get_json_text(event, "/raw_hex") == "absent" ? "" : " +raw");
  }
  std::string decode_with_schema(std::string_view schema, std::string_view hex) {
    return decode_with_abi(make_abi(schema), decode_hex(hex));
  }
  std::string decode_as(const std::string& type, std::string_view hex) {
    return decode_with_schema("item=" + type, hex);
  }
  template <class T>
  std::string decode_number(const std::string& type, T value) {
    return decode_with_abi(make_abi("item=" + type), packer{}.write_value(value).str());
  }
  std::string decode_string(std::string_view bytes) {
    return decode_with_abi(make_abi("item=string"), packer{}.write_prefixed_bytes(bytes).str());
  }
};

struct typed_fixture : wharfkit_fixture {
  typed_fixture() : wharfkit_fixture{model::number_format::typed} {}

  /// Returns the exact JSON text of the number, which `get_json_text` would reformat.
  template <class T>
  std::string get_number_text(const std::string& type, T value) {
    const auto event = decode_note_action(make_abi("item=" + type), packer{}.write_value(value).str());
    const auto start = event.find(R"("data":)") + 7;
    return event.substr(start, event.find(',', start) - start);
  }
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_typed_numbers, typed_fixture)

CAF_TEST(typed integers of 64 bits or more are strings and smaller ones are numbers) {
  CAF_CHECK_EQUAL(decode_as("uint64[3]", "0000000000000000 ffffffff00000000 0000000001000000"),
                  R"(["0","4294967295","4294967296"])");
  CAF_CHECK_EQUAL(decode_as("int64[3]", "fdffffffffffffff 01000000ffffffff 00000000ffffffff"),
                  R"(["-3","-4294967295","-4294967296"])");
  CAF_CHECK_EQUAL(decode_number("int64", INT64_MIN), R"("-9223372036854775808")");
  CAF_CHECK_EQUAL(decode_number("uint64", UINT64_MAX), R"("18446744073709551615")");
  CAF_CHECK_EQUAL(decode_as("uint128", "07" + repeat_text(15, "00")), R"("7")");
  CAF_CHECK_EQUAL(decode_as("int128", repeat_text(16, "ff")), R"("-1")");
  CAF_CHECK_EQUAL(decode_as("uint128", repeat_text(16, "ff")), R"("340282366920938463463374607431768211455")");
  CAF_CHECK_EQUAL(decode_with_schema("item{a:uint32,b:int32,c:varuint32}", "ffffffff 00000080 ffffffff0f"),
                  R"({"a":4294967295,"b":-2147483648,"c":4294967295})");
}

CAF_TEST(a typed float has the same value as its wharfkit string) {
  const std::vector<std::pair<double, std::string>> doubles{
      {75, "75"},     {-0.1, "-0.1"},    {-0.0, "0"},       {1e10, "10000000000"},
      {1e-7, "1e-7"}, {-1e19, "-1e+19"}, {5e-324, "5e-324"}};
  for (const auto& [value, expected] : doubles) CAF_CHECK_EQUAL(get_number_text("float64", value), expected);
  const std::vector<std::pair<float, std::string>> floats{
      {0.1F, "0.1"}, {123.456F, "123.4560013"}, {1.0F / 3, "0.33333334"},
      {-0.0F, "0"},  {1e-45F, "1e-45"},         {1e20F, "1.0000000200408773e+20"}};
  for (const auto& [value, expected] : floats) CAF_CHECK_EQUAL(get_number_text("float32", value), expected);
}

CAF_TEST(a typed float that is not finite is null and keeps its bytes) {
  for (const auto value : {std::nanf(""), HUGE_VALF, -HUGE_VALF}) {
    CAF_CHECK_EQUAL(decode_number("float32", value), "null +raw");
    CAF_CHECK_EQUAL(decode_number("float64", double{value}), "null +raw");
  }
}

CAF_TEST(return values and native rows use the number format) {
  install_abi("alpha"_n, make_abi("item{id:uint64,rate:float32}"));
  const action_spec action{.account = "alpha"_n,
                           .action_name = "note"_n,
                           .return_value = packer{}.write_value(std::uint64_t{7}).write_value(HUGE_VALF).str()};
  const auto index_row = packer{}
                             .write_varuint(0)
                             .write_value("alpha"_n)
                             .write_value("main"_n)
                             .write_value("items"_n)
                             .write_value(std::uint64_t{7})
                             .write_value("bob"_n)
                             .write_value(0.5)
                             .str();
  const auto events =
      decode_content({.transactions = {{{action}}}, .native_tables = {{"contract_index_double", {{true, index_row}}}}});
  CAF_CHECK_EQUAL(get_json_text(events.at(0), "/return_value"), R"({"id":"7","rate":null})");
  CAF_CHECK_EQUAL(get_json_text(events.at(0), "/return_value_hex"), R"("07000000000000000000807f")");
  CAF_CHECK_EQUAL(get_json_text(events.at(1), "/data/primary_key"), R"("7")");
  CAF_CHECK_EQUAL(get_json_text(events.at(1), "/data/secondary_key"), "0.5");
}

CAF_TEST_FIXTURE_SCOPE_END()

CAF_TEST_FIXTURE_SCOPE(with_wharfkit_numbers, wharfkit_fixture)

CAF_TEST(any nonzero byte decodes as true) {
  CAF_CHECK_EQUAL(decode_as("bool[]", "04 00 01 02 ff"), "[false,true,true,true]");
}

CAF_TEST(integers are strings when their magnitude exceeds 32 bits) {
  CAF_CHECK_EQUAL(decode_as("int8[2]", "80 7f"), "[-128,127]");
  CAF_CHECK_EQUAL(decode_as("uint8", "ff"), "255");
  CAF_CHECK_EQUAL(decode_as("int16[2]", "0080 ff7f"), "[-32768,32767]");
  CAF_CHECK_EQUAL(decode_as("uint16", "ffff"), "65535");
  CAF_CHECK_EQUAL(decode_as("int32[2]", "00000080 ffffff7f"), "[-2147483648,2147483647]");
  CAF_CHECK_EQUAL(decode_as("uint32", "ffffffff"), "4294967295");
  CAF_CHECK_EQUAL(decode_as("uint64[2]", "ffffffff00000000 0000000001000000"), R"([4294967295,"4294967296"])");
  CAF_CHECK_EQUAL(decode_as("int64[2]", "01000000ffffffff 00000000ffffffff"), R"([-4294967295,"-4294967296"])");
  CAF_CHECK_EQUAL(decode_number("int64", INT64_MIN), R"("-9223372036854775808")");
  CAF_CHECK_EQUAL(decode_number("uint64", UINT64_MAX), R"("18446744073709551615")");
  CAF_CHECK_EQUAL(decode_as("uint128", "07" + repeat_text(15, "00")), "7");
  CAF_CHECK_EQUAL(decode_as("int128", repeat_text(16, "ff")), "-1");
  CAF_CHECK_EQUAL(decode_as("uint128", repeat_text(16, "ff")), R"("340282366920938463463374607431768211455")");
  CAF_CHECK_EQUAL(decode_as("int128", repeat_text(15, "00") + "80"), R"("-170141183460469231731687303715884105728")");
}

CAF_TEST(variable length integers are limited to 32 bits) {
  CAF_CHECK_EQUAL(decode_as("varuint32[4]", "00 7f 8001 ffffffff0f"), "[0,127,128,4294967295]");
  CAF_CHECK_EQUAL(decode_as("varint32[4]", "01 02 feffffff0f ffffffff0f"), "[-1,1,2147483647,-2147483648]");
  for (const auto* invalid_hex : {"ffffffff10", "808080808000", "80"})
    CHECK_CONTAINS(decode_as("varuint32", invalid_hex), "cut off or too large");
}

CAF_TEST(a float64 is formatted as in JavaScript) {
  const std::vector<std::pair<double, std::string>> cases{{1, "1"},
                                                          {0.1, "0.1"},
                                                          {-1.5, "-1.5"},
                                                          {1e-6, "0.000001"},
                                                          {1e-7, "1e-7"},
                                                          {1e21, "1e+21"},
                                                          {-0.0, "0"},
                                                          {1e20, "100000000000000000000"},
                                                          {std::nan(""), "NaN"},
                                                          {5e-324, "5e-324"},
                                                          {-HUGE_VAL, "-Infinity"},
                                                          {1.7976931348623157e308, "1.7976931348623157e+308"}};
  for (const auto& [value, expected] : cases) CAF_CHECK_EQUAL(decode_number("float64", value), '"' + expected + '"');
}

CAF_TEST(a float32 has seven decimals unless that loses precision) {
  const std::vector<std::pair<float, std::string>> cases{{0.1F, "0.1000000"},
                                                         {-0.0F, "-0.0000000"},
                                                         {123.456F, "123.4560013"},
                                                         {1e20F, "100000002004087734272.0000000"},
                                                         {1e-8F, "1e-8"},
                                                         {1.0F / 3, "0.33333334"},
                                                         {0.00390625F, "0.00390625"},
                                                         {1e21F, "1e+21"},
                                                         {1e-45F, "1e-45"},
                                                         {1.00390625F, "1.0039063"},
                                                         {std::nanf(""), "NaN"},
                                                         {-HUGE_VALF, "-Infinity"}};
  for (const auto& [value, expected] : cases) CAF_CHECK_EQUAL(decode_number("float32", value), '"' + expected + '"');
}

CAF_TEST(a time point keeps its microseconds and is a plain count outside the years 1 to 9999) {
  const std::vector<std::pair<std::int64_t, std::string>> cases{{1'700'000'000'123'000, "2023-11-14T22:13:20.123"},
                                                                {1'700'000'000'123'045, "2023-11-14T22:13:20.123045"},
                                                                {-1, "1969-12-31T23:59:59.999999"},
                                                                {-62'135'596'800'000'000, "0001-01-01T00:00:00.000"},
                                                                {-62'135'596'800'000'001, "-62135596800000001"},
                                                                {253'402'300'799'999'999, "9999-12-31T23:59:59.999999"},
                                                                {253'402'300'800'000'000, "253402300800000000"},
                                                                {INT64_MIN, "-9223372036854775808"}};
  for (const auto& [value, expected] : cases) CAF_CHECK_EQUAL(decode_number("time_point", value), '"' + expected + '"');
  CAF_CHECK_EQUAL(decode_as("time_point_sec[2]", "00000000 ffffffff"),
                  R"(["1970-01-01T00:00:00","2106-02-07T06:28:15"])");
  CAF_CHECK_EQUAL(decode_as("block_timestamp_type[2]", "01000000 ffffffff"),
                  R"(["2000-01-01T00:00:00.500","2068-01-19T03:14:07.500"])");
}

CAF_TEST(only the trailing dots of a name are removed) {
  CAF_CHECK_EQUAL(decode_as("name[4]", "0000000000000000 00a6823403ea3055 0100000000000000 ffffffffffffffff"),
                  R"(["","eosio.token","............1","zzzzzzzzzzzzj"])");
}

CAF_TEST(binary values are lowercase hex) {
  CAF_CHECK_EQUAL(decode_as("bytes[2]", "00 03 00abff"), R"(["","00abff"])");
  for (const auto size : {20U, 32U, 64U})
    CAF_CHECK_EQUAL(decode_as("checksum" + std::to_string(8 * size), repeat_text(size, "A1")),
                    '"' + repeat_text(size, "a1") + '"');
  CAF_CHECK_EQUAL(decode_as("float128", "0102030405060708090a0b0c0d0e0f10"), R"("0x0102030405060708090a0b0c0d0e0f10")");
  CAF_CHECK_EQUAL(decode_as("bitset[2]", "00 0a 0502"), R"(["","1000000101"])");
}

CAF_TEST(invalid UTF8 sequences in a string become replacement characters) {
  const auto make_expected = [](const std::string& prefix, std::size_t replacement_count, const std::string& suffix) {
    return '"' + prefix + repeat_text(replacement_count, "\xef\xbf\xbd") + suffix + "\" +raw";
  };
  CAF_CHECK_EQUAL(decode_string("\"\\\n\0\x1b é"s), R"("\"\\\n\u0000\u001b é")");
  CAF_CHECK_EQUAL(decode_string("\xef\xbb\xbfmark"), "\"\xef\xbb\xbfmark\"");
  CAF_CHECK_EQUAL(decode_string("x\xf0\x9f\x98y"), make_expected("x", 1, "y"));  // Truncated.
  CAF_CHECK_EQUAL(decode_string("\xc0\xaf"), make_expected("", 2, ""));          // Overlong.
  CAF_CHECK_EQUAL(decode_string("\xed\xa0\x80"), make_expected("", 3, ""));      // A surrogate.
  CAF_CHECK_EQUAL(decode_string("\xf4\x90\x80\x80"), make_expected("", 4, ""));  // Beyond Unicode.
}

CAF_TEST(symbols and assets are formatted if valid and rejected otherwise) {
  CAF_CHECK_EQUAL(decode_as("symbol[2]", "04454f5300000000 0000000000000000"), R"(["4,EOS","0,"])");
  CAF_CHECK_EQUAL(decode_as("symbol_code[2]", "4142434445464700 0000000000000000"), R"(["ABCDEFG",""])");
  CAF_CHECK_EQUAL(decode_as("asset", "fbffffffffffffff 04454f5300000000"), R"("-0.0005 EOS")");
  CAF_CHECK_EQUAL(decode_as("asset", "0500000000000000 00454f5300000000"), R"("5 EOS")");
  CAF_CHECK_EQUAL(decode_as("asset", "0000000000000080 1241000000000000"), R"("-9.223372036854775808 A")");
  CAF_CHECK_EQUAL(decode_as("asset", repeat_text(16, "00")), R"("0 ")");
  CAF_CHECK_EQUAL(decode_as("extended_asset", "1027000000000000 04454f5300000000 00a6823403ea3055"),
                  R"({"quantity":"1.0000 EOS","contract":"eosio.token"})");
  for (const std::string symbol : {"04656f7300000000", "13454f5300000000", "0445005300000000"}) {
    CAF_CHECK_EQUAL(decode_as("symbol", symbol), "a symbol is invalid");
    CAF_CHECK_EQUAL(decode_as("asset", repeat_text(8, "00") + symbol), "a symbol is invalid");
  }
  CAF_CHECK_EQUAL(decode_as("symbol_code", "4142434445464748"), "a symbol is invalid");
}

// The expected strings are the output of wharfkit.
CAF_TEST(keys and signatures of all three types are formatted as in wharfkit) {
  const auto key = "02" + repeat_text(32, "11");
  CAF_CHECK_EQUAL(decode_as("public_key", "00" + key),
                  R"("PUB_K1_521JHCGRp8bsxoTYLDXqbaCdJYHUf1UdKcZEn2FexM8pd7uTsX")");
  CAF_CHECK_EQUAL(decode_as("public_key", "01" + key),
                  R"("PUB_R1_521JHCGRp8bsxoTYLDXqbaCdJYHUf1UdKcZEn2FexM8paXyzwy")");
  CAF_CHECK_EQUAL(decode_as("public_key", "02" + key + "01 04686f7374"),
                  R"("PUB_WA_9q8cmYjon9jcbcMXTagrbFsX8hDkyd4G16PxJrBeBUMTZ7YoEXfWFc6Tgf")");
  CAF_CHECK_EQUAL(decode_as("public_key", repeat_text(34, "00")),
                  R"("PUB_K1_11111111111111111111111111111111149Mr2R")");
  const auto signature = "1f" + repeat_text(64, "22");
  const auto digits = "JyinJWJVkP8LGgypEhvTvDt9oVTnsgrLsJDb7p9M1NzF3W2yTFKSXdQBR29HpX2o2G8E6HQAN6ue1vXgJCgrjnxw"s;
  CAF_CHECK_EQUAL(decode_as("signature", "00" + signature), "\"SIG_K1_" + digits + "hPpiWk\"");
  CAF_CHECK_EQUAL(decode_as("signature", "01" + signature), "\"SIG_R1_" + digits + "jQiDPy\"");
  CAF_CHECK_EQUAL(
      decode_as("signature", "02" + signature + "02abcd 027b7d"),
      "\"SIG_WA_gWqYAhFaLJ27u46Rum7wGADNZn5nU1VfggAhx7Zf89saybtznSE1qfhFGtzPxNL7WkiuLBP7Jy1nDwBUjTGvdj7X1J5574"
      "rRgfLQaa\"");
  CHECK_CONTAINS(decode_as("public_key", "03" + key), "unknown curve");
}

CAF_TEST(every built in type fails on an empty payload) {
  for (const auto type : split_text(built_in_types, ' ')) {
    const auto event = decode_note_action(make_abi(fmt::format("item{{only:{}}}", type)), "");
    CHECK_CONTAINS(get_json_text(event, "/decode_error"), " at only");
    CAF_CHECK_EQUAL(event.find("unknown type"), std::string::npos);
  }
}

CAF_TEST(type suffixes can be combined) {
  CAF_CHECK_EQUAL(decode_as("uint8?[]", "03 0107 00 0208"), "[7,null,8]");
  CAF_CHECK_EQUAL(decode_as("uint8[][]", "03 020102 00 0103"), "[[1,2],[],[3]]");
  CAF_CHECK_EQUAL(decode_as("uint8[]?", "01 00"), "[]");
  CAF_CHECK_EQUAL(decode_as("uint8[2][3]", "010203040506"), "[[1,2],[3,4],[5,6]]");
  CAF_CHECK_EQUAL(decode_as("uint8[0]", ""), "[]");
  CAF_CHECK_EQUAL(decode_with_schema("item{a:uint8,b:uint8?$,c:string$}", "01"), R"({"a":1,"b":null,"c":null})");
  CAF_CHECK_EQUAL(decode_with_schema("item{a:uint8,b:uint8?$,c:string$}", "01 0102"), R"({"a":1,"b":2,"c":null})");
}

CAF_TEST(struct fields are in declaration order with base fields first) {
  CAF_CHECK_EQUAL(
      decode_with_schema("item<kin{a:uint8} kin=mid mid<top{} top<root{y:none} root{z:uint8} none{}", "0102"),
      R"({"z":1,"y":{},"a":2})");
  CAF_CHECK_EQUAL(decode_with_schema("item{v:uint8,kids:item[]}", "01 01 02 00"),
                  R"({"v":1,"kids":[{"v":2,"kids":[]}]})");
  CAF_CHECK_EQUAL(decode_with_schema("item{\"\\\xff:uint8}", "01"), "{\"\\\"\\\\\xef\xbf\xbd\":1}");
}

CAF_TEST(a variant has the case name that the ABI declares) {
  const auto* const schema = "item=choice[] choice(uint8|tag|uint8[]) tag=string";
  CAF_CHECK_EQUAL(decode_with_schema(schema, "03 0007 010161 0200"), R"([["uint8",7],["tag","a"],["uint8[]",[]]])");
  CAF_CHECK_EQUAL(decode_with_schema(schema, "01 03"), "a variant's index is out of range at [0]");
  CAF_CHECK_EQUAL(decode_with_schema("item(" + repeat_text(200, "bool|") + "uint8)", "c801 09"), R"(["uint8",9])");
  CAF_CHECK_EQUAL(decode_with_schema("item=variant_bool[] variant_bool[](bool)", "00 01"), R"(["bool",true])");
}

CAF_TEST(a decode error contains its cause and the path of the field) {
  CAF_CHECK_EQUAL(decode_with_schema("item{list:pair[]} pair{a:uint8,b:uint16}", "02 010200 0304"),
                  "the data ends early at list[1].b");
  CAF_CHECK_EQUAL(decode_as("uint8[]", "ffffffff0f"), "an array is longer than the data");
  CAF_CHECK_EQUAL(decode_as("string", "ffffffffffffffffff01"), "the data ends early");
}

CAF_TEST(an invalid type fails only when a payload uses it) {
  const auto* const schema = "item{a:missing?,b:loop?,c:knot?,d:odd?} loop=pool pool=loop knot<knot{} odd<uint8{}";
  CAF_CHECK_EQUAL(decode_with_schema(schema, "00000000"), R"({"a":null,"b":null,"c":null,"d":null})");
  CAF_CHECK_EQUAL(decode_with_schema(schema, "01"), "unknown type 'missing' at a");
  CAF_CHECK_EQUAL(decode_with_schema(schema, "0001"), "aliases form a cycle at b");
  CAF_CHECK_EQUAL(decode_with_schema(schema, "000001"), "bases form a cycle at c");
  CAF_CHECK_EQUAL(decode_with_schema(schema, "00000001"), "a base is not a struct at d");
}

CAF_TEST(built in types and later definitions take precedence) {
  CAF_CHECK_EQUAL(decode_with_schema("item{a:uint8,b:bool} uint8=string bool{x:name}", "0701"), R"({"a":7,"b":true})");
  CAF_CHECK_EQUAL(decode_with_schema("item{old:name} item{a:t,b:v} t=name t=uint8 v(name) v(bool)", "07 0001"),
                  R"({"a":7,"b":["bool",true]})");
  CAF_CHECK_EQUAL(decode_with_abi(abi::pack_json(R"({"version":"eosio::abi/1.0","actions":)"
                                                 R"([{"name":"note","type":"bool"},{"name":"note","type":"uint8"}]})"),
                                  "\7"),
                  "7");
}

CAF_TEST(a packed ABI may omit the sections after its tables) {
  const auto packed = abi::pack_json(R"({"version":"eosio::abi/1.2","actions":[{"name":"note","type":"uint8"}]})");
  constexpr std::size_t optional_section_count = 5;  // Each is an empty list of one byte.
  for (std::size_t removed_bytes = 0; removed_bytes < packed.size(); ++removed_bytes)
    CAF_CHECK_EQUAL(decode_with_abi(packed.substr(0, packed.size() - removed_bytes), "\7"),
                    removed_bytes <= optional_section_count ? "7" : "the ABI of alpha is unreadable");
  CAF_CHECK_EQUAL(decode_with_abi(packed + "\1a later section", "\7"), "7");
}

CAF_TEST(ABI versions 1 and 2 and the empty version are accepted) {
  for (const std::string version : {"eosio::abi/1.0", "eosio::abi/1.9", "eosio::abi/2.0", "eosio::abi/3.0", ""}) {
    const auto abi = abi::pack_json(R"({"actions":[{"name":"note","type":"uint8"}],"version":")" + version + "\"}");
    const bool is_supported = version < "eosio::abi/3";
    CAF_CHECK_EQUAL(decode_with_abi(abi, "\7"), is_supported ? "7" : "the ABI of alpha is unreadable");
  }
}

CAF_TEST(an ABI is unchanged by a round trip through JSON) {
  const auto packed = make_abi("item<base{a:tag[]} base{} tag=name either(tag|item)");
  CAF_CHECK_EQUAL(to_hex(abi::pack_json(abi::to_json(packed).value_or(""))), to_hex(packed));
  CAF_CHECK(!abi::to_json("junk"));
  CHECK_ERROR(abi::pack_json(R"({"structs":[7]})"), malformed, "ABI", "JSON");
}

CAF_TEST_FIXTURE_SCOPE_END()
