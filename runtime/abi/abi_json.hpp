// Conversion between packed ABIs and the JSON form that ABI files and the SHiP handshake use.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace windlass::abi {

/// Packs the types, actions and tables of a JSON ABI. Throws a `malformed` error.
std::string pack_json(std::string_view json);

/// Returns all sections of `packed` as JSON, or nullopt if it is not a readable ABI.
std::optional<std::string> to_json(std::string_view packed);

}  // namespace windlass::abi
