// The commands that work with recorded traffic.
#pragma once

#include <cstdint>
#include <string>

namespace windlass::tools {

struct decode_options {
  std::string capture;
  std::string config;
  std::string chain_id;
};
void decode_capture(const decode_options& options);

struct replay_options {
  std::string capture;
  std::string host = "127.0.0.1";
  std::uint16_t port = 8080;
  std::uint32_t interval_ms = 0;
};
void replay_capture(const replay_options& options);

struct record_options {
  std::string capture;
  std::string config;
  std::string url;
  std::uint32_t from = 0;  ///< 0 for the node's first block.
  std::uint32_t to = 0;    ///< 0 for the node's head block.
  bool follow = false;
};
void record_capture(const record_options& options);

}  // namespace windlass::tools
