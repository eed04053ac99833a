// The libFuzzer entry points. libFuzzer ignores options that start with two dashes, so they are parsed here.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "tests/fuzz/targets.hpp"

namespace {

using windlass::fuzz::get_targets;
using windlass::fuzz::target;

// NOLINTNEXTLINE(*-non-const-global-variables): libFuzzer's callbacks take no context.
const target* selected_target = nullptr;

std::string_view get_option_value(std::span<char*> arguments, std::string_view prefix) {
  for (const std::string_view argument : arguments)
    if (argument.starts_with(prefix)) return argument.substr(prefix.size());
  return {};
}

void write_seeds(const std::filesystem::path& seed_directory) {
  std::filesystem::create_directories(seed_directory);
  unsigned seed_count = 0;
  for (const auto& seed : selected_target->make_seeds()) {
    ++seed_count;
    std::ofstream{seed_directory / fmt::format("seed-{}", seed_count), std::ios::binary} << seed;
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer's signatures.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::span arguments{*argv, static_cast<std::size_t>(*argc)};
  const auto found = std::ranges::find(get_targets(), get_option_value(arguments, "--target="), &target::name);
  if (found == get_targets().end()) {
    for (const auto& available_target : get_targets()) fmt::print("{}\n", available_target.name);
    std::exit(std::string_view{arguments.back()} == "--list" ? 0 : 1);
  }
  selected_target = &*found;
  if (const auto seed_directory = get_option_value(arguments, "--seeds="); !seed_directory.empty())
    write_seeds(seed_directory);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  selected_target->check_input({data, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
