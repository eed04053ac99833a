// The commands that read the stream, and those that manage its subscriptions.
#pragma once

#include "tools/windlass/common.hpp"

namespace windlass::tools {

struct validate_options {
  std::string file;
  bool json = false;
};
void validate_settings(const validate_options& options);

struct tail_options {
  index_options index;
  std::string from;
  std::string finality = "head";
  std::string cursor;
  std::vector<std::string> filters;
  bool no_follow = false;
  bool with_cursors = false;
};
void run_tail(const tail_options& options);

struct subscribe_options : tail_options {
  std::string sub_id;
  std::vector<std::string> handler;
  bool long_running = false;
  bool ack_on_write = false;
  std::uint32_t max_attempts = 3;
  std::uint32_t retry_pause_ms = 1000;
  std::uint32_t handler_timeout_ms = 60'000;
  std::optional<std::uint32_t> lock_timeout_ms;
  std::optional<std::uint16_t> metrics_port;
};
void run_subscribe(const subscribe_options& options);

/// Each subscription or dead-letter command uses a subset of these options.
struct admin_options {
  index_options index;
  std::string sub_id;
  std::string to_block;
  std::string event_id;
  std::string from = "-";
  std::uint32_t limit = 100;
  bool all = false;
  bool json = false;
  bool dry_run = false;
  bool with_dead_letters = false;
  bool through_main_stream = false;
  bool allow_unverified = false;
  bool discard_orphaned = false;
};
void list_subscriptions(const admin_options& options);
void reset_subscription(const admin_options& options);
void delete_subscription(const admin_options& options);
void list_dead_letters(const admin_options& options);
void replay_dead_letter(const admin_options& options);

}  // namespace windlass::tools
