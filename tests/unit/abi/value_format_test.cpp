// Compares the optimized formatters with reference implementations, on seeded random values.
#define CAF_SUITE value_format
#include <fmt/chrono.h>

#include "runtime/abi/keys.hpp"
#include "runtime/abi/value_format.hpp"
#include "runtime/base/limits.hpp"
#include "runtime/base/text.hpp"
#include "tests/support/chain.hpp"
#include "tests/support/decoding.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

struct random_value_fixture {
  template <class Format, class Value>
  static std::string format_value(Format format, Value value) {
    std::array<char, 2 * abi::formatted_chars_max> text{};
    return {text.data(), format(text.data(), value)};
  }

  /// Returns a random number with a random bit width.
  std::uint64_t get_random_number() { return random() >> get_random_below(random, 64); }

  static constexpr int iteration_count = 20'000;
  random_engine random{1};
};

}  // namespace

CAF_TEST_FIXTURE_SCOPE(with_random_values, random_value_fixture)

CAF_TEST(integers are formatted as by fmt) {
  for (int i = 0; i < iteration_count; ++i) {
    const auto value = get_random_number();
    const auto wide = -static_cast<abi::int128>(value >> 1) * get_random_number();
    CAF_REQUIRE_EQUAL(format_value(abi::put_decimal, value), fmt::format("{}", value));
    CAF_REQUIRE_EQUAL(format_value(abi::put_int128, wide), fmt::format("{}", wide));
  }
}

CAF_TEST(formatted floats parse to the original value) {
  for (int i = 0; i < iteration_count; ++i) {
    const auto wide = std::bit_cast<double>(random());
    const auto narrow = std::bit_cast<float>(static_cast<std::uint32_t>(random()));
    CAF_REQUIRE(std::isnan(wide) || std::strtod(format_value(abi::put_float64, wide).c_str(), nullptr) == wide);
    CAF_REQUIRE(std::isnan(narrow) || std::strtof(format_value(abi::put_float32, narrow).c_str(), nullptr) == narrow);
  }
}

CAF_TEST(fractions are formatted with the fewest digits) {
  for (int i = 0; i < iteration_count; ++i) {
    const auto value = static_cast<double>(get_random_number() % 10'000'000'000'000'000) /
                       std::pow(10.0, get_random_below(random, 12));
    if (value >= 1e-4) CAF_REQUIRE_EQUAL(format_value(abi::put_float64, value), fmt::format("{}", value));
  }
  CAF_CHECK_EQUAL(format_value(abi::put_float64, 1e-6), "0.000001");
  CAF_CHECK_EQUAL(format_value(abi::put_float64, -9.9e-7), "-9.9e-7");
}

CAF_TEST(formatted keys of any length decode to the original bytes) {
  const auto decode_base58 = [](std::string_view digits) {
    constexpr std::string_view alphabet = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
    std::string little_endian;
    for (const char digit : digits) {
      auto carry = alphabet.find(digit);
      for (char& byte : little_endian) {
        carry += std::size_t{58} * static_cast<std::uint8_t>(byte);
        byte = static_cast<char>(carry);
        carry >>= 8;
      }
      if (carry != 0) little_endian += static_cast<char>(carry);
    }
    return std::string(digits.find_first_not_of('1'), '\0').append(little_endian.rbegin(), little_endian.rend());
  };
  for (int i = 0; i < iteration_count / 10; ++i) {
    std::string bytes(i < 3 ? limits::webauthn_bytes : 33 + get_random_below(random, 200), '\0');
    std::generate(bytes.begin() + i % 5, bytes.end(), [&] { return static_cast<char>(i % 3 == 0 ? 0xff : random()); });
    buffer out;
    abi::append_key(out, abi::key_kind::signature, {.curve = 2, .bytes = bytes});
    const auto decoded = decode_base58(out.view().substr(std::string_view{"SIG_WA_"}.size()));
    CAF_REQUIRE_EQUAL(to_hex(decoded.substr(0, decoded.size() - 4)), to_hex(bytes));
  }
}

CAF_TEST(formatted dates match the C library) {
  for (int i = 0; i < iteration_count; ++i) {
    const auto seconds = static_cast<std::uint32_t>(random());
    CAF_REQUIRE_EQUAL(format_value(abi::put_time_point_sec, seconds), fmt::format("{:%FT%T}", fmt::gmtime(seconds)));
  }
}

CAF_TEST(formatted names and hex strings parse to the original value) {
  for (int i = 0; i < iteration_count; ++i) {
    const name original{random() << get_random_below(random, 64)};
    CAF_REQUIRE(parse_name(to_string(original)) == original);
    std::string bytes(get_random_below(random, 70), '\0');
    std::ranges::generate(bytes, [&] { return static_cast<char>(random()); });
    CAF_REQUIRE(parse_hex(to_hex(bytes)) == bytes);
  }
}

CAF_TEST(string escaping does not depend on the offset of a character) {
  const auto fragments =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"a", "a"},
                                                                    {"plain text, 16 b", "plain text, 16 b"},
                                                                    {"\"", "\\\""},
                                                                    {"\\", "\\\\"},
                                                                    {"\n", "\\n"},
                                                                    {"\x1f", "\\u001f"},
                                                                    {"é", "é"},
                                                                    {"😀", "😀"},
                                                                    {"\xff", "\xef\xbf\xbd"}});
  for (int i = 0; i < iteration_count; ++i) {
    std::string text;
    std::string expected = "\"";
    for (auto count = get_random_below(random, i % 2 == 0 ? 24 : 240); count > 0; --count) {
      const auto& [raw, escaped] = fragments.at(get_random_below(random, fragments.size() - (i % 4 == 0 ? 0 : 1)));
      text += raw;
      expected += escaped;
    }
    CAF_REQUIRE_EQUAL(to_json_string(text), expected + '"');
  }
}

CAF_TEST_FIXTURE_SCOPE_END()
