// The commands that run actors.
#pragma once

#include "actors/system.hpp"

namespace windlass::tools {

struct start_options {
  std::string config;
  actors::caf_options caf;
  bool change_filter = false;
};
void start_indexer(const start_options& options);

struct backfill_options : start_options {
  std::uint32_t from = 0;
  std::uint32_t to = 0;
  std::string job;
};
void run_backfill(const backfill_options& options);

struct cluster_options {
  std::string address;
  config::tls_files tls;
  actors::caf_options caf;
  std::string name;  ///< A host name for `decoder` and `scale`, or an actor name for `inspect`.
  std::uint32_t decoder_count = 0;
  bool json = false;
  bool watch = false;
};
void start_decoder_node(const cluster_options& options);
void scale_pool(const cluster_options& options);
void inspect_actors(const cluster_options& options);

}  // namespace windlass::tools
