// The commands that build, export, import, show and prune the ABI history.
#pragma once

#include "tools/windlass/common.hpp"

namespace windlass::tools {

struct scan_options {
  std::string config;
  std::uint32_t from = 0;  ///< 0 for the node's first block.
  std::uint32_t to = 0;    ///< 0 for the node's last irreversible block.
};
void scan_abis(const scan_options& options);

struct transfer_options : index_options {
  std::string file;
};
void export_abis(const transfer_options& options);
void import_abis(const transfer_options& options);

struct show_abi_options : index_options {
  std::string account;
  std::uint32_t block = 0;  ///< 0 for the newest known block.
};
void show_abi(const show_abi_options& options);

struct prune_options : index_options {
  std::string contract;
  bool all_contracts = false;
  std::uint32_t older_than = 0;
  bool dry_run = false;
};
void prune_abis(const prune_options& options);

/// Throws a `refused` error if `text` is not a valid account name.
name parse_account_name(const std::string& text);

}  // namespace windlass::tools
