// Reads settings from YAML.
#pragma once

#include "config/settings.hpp"
#include "runtime/base/error.hpp"
#include "runtime/model/url.hpp"

namespace windlass::config {

struct load_result {
  settings values;
  std::vector<operation_error> problems;  ///< Each names the file, the line and the key.
};

enum class check_scope : std::uint8_t {
  any_command,
  /// Also rejects settings with which `start` cannot begin a new index. Such settings can still be valid for a
  /// consumer or an existing index.
  new_index,
};

/// `source_name` identifies the file in error messages.
load_result parse_settings(const std::string& yaml, const std::string& source_name,
                           check_scope scope = check_scope::any_command);
load_result read_settings_file(const std::string& path, check_scope scope = check_scope::any_command);

/// Throws one error that lists every problem.
settings load_settings(const std::string& path);

/// Returns every valid key, as `section.key`.
std::vector<std::string_view> list_known_keys();

/// Returns the reason why the cluster cannot use `address` with `tls`, or `nullopt` if it can.
std::optional<std::string> find_cluster_problem(const model::host_port& address, const tls_files& tls);

}  // namespace windlass::config
