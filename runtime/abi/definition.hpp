// The parsed sections of a packed ABI. The views point into the packed bytes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/name.hpp"

namespace windlass::abi {

struct definition {
  /// A field, or an alias.
  struct typed_name {
    std::string_view label;
    std::string_view type;
  };
  struct structure {
    std::string_view label;
    std::string_view base;
    std::vector<typed_name> fields;
  };
  struct variant {
    std::string_view label;
    std::vector<std::string_view> cases;
  };
  /// The type of an action, of its result, or of a table's rows.
  struct binding {
    name key;
    std::string_view type;
  };

  std::vector<typed_name> aliases;
  std::vector<structure> structs;
  std::vector<variant> variants;
  std::vector<binding> actions;
  std::vector<binding> tables;
  std::vector<binding> results;
};

/// Returns nullopt if `packed` is not a readable ABI, which is possible because a node accepts any bytes as an ABI.
std::optional<definition> unpack_definition(std::string_view packed);

}  // namespace windlass::abi
