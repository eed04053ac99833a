// Serializes blocks in the State History format from a description of their content.
#pragma once

#include "runtime/replay/chain_model.hpp"

namespace windlass::test {

struct action_spec {
  name account{};
  name action_name{};
  std::string data;
  name receiver{};  ///< Set only for a notification.
  name actor = "alice"_n;
  std::string console;
  std::string return_value;
};

struct transaction_spec {
  enum class outcome : std::uint8_t { executed, soft_fail, hard_fail, delayed, expired };

  std::vector<action_spec> actions;
  outcome status = outcome::executed;
  /// At most one element: the transaction for which this one runs `onerror`.
  std::vector<transaction_spec> failed_deferred;
};

struct row_spec {
  name code{};
  name table{};
  std::uint64_t key = 0;
  std::string value;
  bool is_present = true;
  name scope = "main"_n;
};

/// Each row is its `present` flag and its serialized bytes, which start with the row's version.
struct table_spec {
  std::string table;
  std::vector<std::pair<bool, std::string>> rows;
};

struct block_content {
  std::vector<transaction_spec> transactions;
  std::vector<row_spec> rows;
  std::vector<std::pair<name, std::string>> accounts;  ///< Each account with its ABI at the end of the block.
  std::vector<table_spec> native_tables;
};

/// Returns the State History handshake of Spring, read from a capture.
const std::string& get_handshake();

/// Returns a packed ABI whose action `note` and table `items` are both a struct of `fields`, written as `label:type
/// label:type`.
std::string make_abi_with_fields(std::string_view fields);
action_spec make_setabi_action(name account, std::string_view packed);

/// Numbers the actions starting at `first_sequence`, including those of failed transactions.
std::string pack_traces(const std::vector<transaction_spec>& transactions, std::uint64_t first_sequence);
std::string pack_row(const row_spec& row);
std::string pack_deltas(const block_content& content);

/// Blocks with the same `block_num` have different ids if `salt` differs.
replay::stored_block pack_block(const block_content& content, const std::optional<model::block_position>& previous,
                                std::uint32_t block_num, std::uint64_t salt, std::uint32_t slot);

/// Returns the `global_sequence` of the first action in the block `block_num`.
constexpr std::uint64_t get_first_sequence(std::uint32_t block_num) {
  return std::uint64_t{block_num} * 1'000'000;
}

}  // namespace windlass::test
