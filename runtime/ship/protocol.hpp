// The message and row layouts that a node's handshake describes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/abi/compiled_abi.hpp"

namespace windlass::ship {

/// One version of the rows of a native table.
struct row_layout {
  const abi::type* row_type = nullptr;
  /// The fields of `lookup_key` are contiguous, and start this many bytes after the version.
  std::size_t key_offset = 0;
  std::size_t key_size = 0;
  std::vector<abi::type_kind> key_fields;
};

/// Traces and contract rows have specialized parsers for speed, so the handshake must have the expected layouts for
/// them. Native rows differ between node versions, and are decoded with the handshake's ABI.
class protocol {
 public:
  /// Throws an `unsupported_protocol` error that names the first difference.
  explicit protocol(std::string_view handshake);

  const abi::compiled_abi& get_abi() const { return abi_; }
  /// The result is indexed by row version. It is empty if the handshake does not describe `table`.
  std::span<const row_layout> get_row_layouts(std::string_view table) const;

 private:
  explicit protocol(const abi::definition& handshake);

  abi::compiled_abi abi_;
  std::map<std::string, std::vector<row_layout>, std::less<>> layouts_by_table_;
};

/// Formats `key`, the packed key fields of a row, as the event field `lookup_key`.
void append_lookup_key(std::string& out, std::string_view table, const row_layout& layout, std::string_view key);

/// Returns the tables of current nodes, except `contract_row`.
std::span<const std::string_view> get_native_table_names();

}  // namespace windlass::ship
