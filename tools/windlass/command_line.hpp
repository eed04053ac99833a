// Declares the commands and their flags. CLI11 is slow to compile, so only main.cpp and *_command_line.cpp
// include this header.
#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "tools/windlass/common.hpp"

namespace windlass::tools {

void add_indexer_commands(CLI::App& app);
void add_consumer_commands(CLI::App& app);
void add_manual_commands(CLI::App& app);

/// Adds a command that calls `run` with its options, and returns both so that the caller can declare the flags.
template <class Options>
std::pair<CLI::App*, Options*> add_command(CLI::App& parent, const std::string& group, const std::string& command_name,
                                           const std::string& description, void (*run)(const Options&)) {
  const auto options = std::make_shared<Options>();
  auto* const command =
      parent.add_subcommand(command_name, description)->group(group)->callback([=] { run(*options); });
  return {command, options.get()};
}

inline void add_config_option(CLI::App* command, std::string& path) {
  command->add_option("-c,--config", path, "The YAML settings file")->required()->type_name("FILE");
}

inline void add_index_options(CLI::App* command, index_options& index) {
  add_config_option(command, index.config);
  command->add_option("--chain-id", index.chain_id, "Default: chain.id, or the only chain in Redis")->type_name("HEX");
  command->add_option("--job", index.job, "Use this backfill job's stream instead of the live stream")
      ->type_name("NAME");
}

}  // namespace windlass::tools
