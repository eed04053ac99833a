// The fuzz targets. `check_input` throws if the product violates an invariant on the input.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace windlass::fuzz {

using input_list = std::vector<std::string>;

struct target {
  std::string_view name;
  void (*check_input)(std::string_view input);
  input_list (*make_seeds)();
};

std::span<const target> get_targets();

}  // namespace windlass::fuzz
