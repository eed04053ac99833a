// The actions of a block that took effect, in execution order.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/base/cursor.hpp"
#include "runtime/base/name.hpp"

namespace windlass::ship {

[[noreturn]] void throw_unknown_version(std::string_view type, std::uint32_t version);

/// Reads a variant index, and throws if it exceeds `max_version`, because the layouts of later cases are unknown.
inline std::uint32_t read_version(cursor& in, std::string_view type, std::uint32_t max_version = 0) {
  const auto version = in.read_varuint32();
  if (version > max_version) throw_unknown_version(type, version);
  return version;
}

/// A list of names, each paired with a 64-bit value, in wire format.
template <class Value>
struct name_value_list {
  static constexpr std::size_t item_bytes = 16;
  std::string_view bytes;

  std::uint32_t size() const { return static_cast<std::uint32_t>(bytes.size() / item_bytes); }
  name get_name(std::size_t index) const { return load_unaligned<name>(bytes.data() + index * item_bytes); }
  Value get_value(std::size_t index) const {
    return load_unaligned<Value>(bytes.data() + index * item_bytes + sizeof(name));
  }
};

/// An action trace with its receipt. The views point into the block.
struct action {
  std::string_view transaction_id;
  std::uint32_t ordinal = 0;
  std::uint32_t creator_ordinal = 0;
  name receiver{};
  std::string_view act_digest;
  std::uint64_t global_sequence = 0;
  std::uint64_t recv_sequence = 0;
  name_value_list<std::uint64_t> auth_sequence;
  std::uint32_t code_sequence = 0;
  std::uint32_t abi_sequence = 0;
  name account{};
  name action_name{};
  name_value_list<name> authorization;
  std::string_view data;
  bool context_free = false;
  std::int64_t elapsed = 0;
  std::string_view console;
  name_value_list<std::int64_t> ram_deltas;
  std::string_view return_value;
};

/// The new packed ABI of an account.
struct abi_change {
  name account{};
  std::string_view packed;
};

/// Returns the change that `trace` makes, or nullopt if it is not a valid `eosio::setabi` action.
std::optional<abi_change> parse_abi_change(const action& trace);

class trace_reader {
 public:
  void open(std::string_view traces);
  /// Returns the actions of the next transaction that has executed actions, or an empty span at the end.
  std::span<const action* const> read_next_transaction();

 private:
  bool read_transaction(std::size_t depth);
  bool read_action(action& trace);

  cursor in_{{}};
  std::uint32_t remaining_transaction_count_ = 0;
  std::vector<action> actions_;  // Never shrinks. Only the first `action_count_` elements are valid.
  std::size_t action_count_ = 0;
  std::vector<const action*> sorted_actions_;
};

}  // namespace windlass::ship
