#include "runtime/abi/definition.hpp"

#include "runtime/base/cursor.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/limits.hpp"

namespace windlass::abi {
namespace {

definition read_sections(cursor& in) {
  // An item can take one byte when packed and 40 bytes in memory, so the total item count of all lists is limited.
  auto remaining_item_count = limits::abi_items;
  const auto read_list = [&](auto read_item) {
    auto count = in.read_varuint32();
    if (count > remaining_item_count) throw_malformed("the ABI has too many items");
    std::vector<decltype(read_item())> items;
    remaining_item_count -= count;
    for (; count > 0; --count) items.push_back(read_item());
    return items;
  };
  const auto read_string = [&] { return in.read_prefixed_bytes(); };
  const auto read_typed_name = [&] { return definition::typed_name{read_string(), read_string()}; };
  const auto read_binding = [&] { return definition::binding{in.read<name>(), read_string()}; };
  const auto read_extension = [&] {
    in.read_bytes(2);  // The tag.
    return read_string();
  };

  definition abi;
  abi.aliases = read_list(read_typed_name);
  abi.structs = read_list([&] {
    return definition::structure{.label = read_string(), .base = read_string(), .fields = read_list(read_typed_name)};
  });
  abi.actions = read_list([&] {
    const auto action = read_binding();
    read_string();  // The Ricardian contract.
    return action;
  });
  abi.tables = read_list([&] {
    const auto table = read_binding().key;  // Also reads the index type.
    read_list(read_string);                 // Key names.
    read_list(read_string);                 // Key types.
    return definition::binding{table, read_string()};
  });
  if (in.get_remaining_size() > 0) read_list(read_typed_name);  // Ricardian clauses.
  if (in.get_remaining_size() > 0) read_list(read_binding);     // Error messages.
  if (in.get_remaining_size() > 0) read_list(read_extension);
  if (in.get_remaining_size() > 0)
    abi.variants = read_list([&] { return definition::variant{read_string(), read_list(read_string)}; });
  if (in.get_remaining_size() > 0) abi.results = read_list(read_binding);
  return abi;
}

}  // namespace

std::optional<definition> unpack_definition(std::string_view packed) {
  cursor in{packed};
  std::string_view version;
  if (packed.size() > limits::abi_bytes || !in.try_read_prefixed_bytes(version)) return std::nullopt;
  // Contracts of 2018 were deployed with an empty version.
  if (!version.empty() && !version.starts_with("eosio::abi/1.") && !version.starts_with("eosio::abi/2."))
    return std::nullopt;
  try {
    return read_sections(in);
  } catch (const operation_error&) {
    return std::nullopt;
  }
}

}  // namespace windlass::abi
