#define CAF_SUITE fuzz_seeds
#include "runtime/base/digest.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/support/chain.hpp"
#include "tests/support/test.hpp"

using namespace windlass;

namespace {

std::string describe_failure(const fuzz::target& target, std::string_view input) {
  const auto result = try_invoke([&] { target.check_input(input); });
  return !result ? fmt::format("{}: {} on {:.4000}", target.name, result.error().message, to_hex(input)) : "";
}

}  // namespace

CAF_TEST(every fuzz target passes on its seeds and on random mutations of them) {
  test::random_engine random{1};
  for (const auto& target : fuzz::get_targets()) {
    const auto seeds = target.make_seeds();
    CAF_REQUIRE(!seeds.empty());
    for (const auto& seed : seeds) CAF_CHECK_EQUAL(describe_failure(target, seed), "");
    for (int iteration = 0; iteration < 100; ++iteration) {
      auto input = seeds[test::get_random_below(random, seeds.size())];
      for (auto edit_count = 1 + test::get_random_below(random, 4); edit_count > 0 && !input.empty(); --edit_count)
        input[test::get_random_below(random, input.size())] = static_cast<char>(random());
      if (iteration % 4 == 0) input.resize(test::get_random_below(random, input.size() + 1));
      CAF_CHECK_EQUAL(describe_failure(target, input), "");
    }
  }
}
