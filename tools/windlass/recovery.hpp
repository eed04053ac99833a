// The commands that inspect an index, or end its generation.
#pragma once

#include "tools/windlass/common.hpp"

namespace windlass::tools {

struct report_options : index_options {
  bool json = false;
  std::size_t limit = 100;
};
void show_status(const report_options& options);
void show_journal(const report_options& options);
void show_recovery_plan(const report_options& options);

struct reset_options : index_options {
  bool is_confirmed = false;
  bool dry_run = false;
};
void run_reset(const reset_options& options);

}  // namespace windlass::tools
