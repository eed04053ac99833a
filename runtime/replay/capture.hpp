// A capture file stores a node's messages as gzip-compressed frames. Each frame is a little-endian uint32 length and
// one WebSocket message. The handshake comes first, then a status result, then blocks results.
#pragma once

#include <memory>
#include <string>

#include "runtime/model/node_status.hpp"
#include "runtime/ship/message_reader.hpp"
#include "runtime/ship/wire.hpp"

struct gzFile_s;

namespace windlass::replay {

using gzip_file = std::unique_ptr<gzFile_s, int (*)(gzFile_s*)>;

class capture_reader {
 public:
  /// Reads the handshake and the status.
  explicit capture_reader(std::string path);
  capture_reader(const capture_reader&) = delete;
  capture_reader& operator=(const capture_reader&) = delete;

  const std::string& get_handshake() const { return handshake_; }
  const model::node_status& get_status() const { return status_; }

  /// Returns the next blocks result, positioned after its variant index, or null at the end of the file.
  ship::message_reader* read_next_result();

 private:
  bool open_frame();
  std::size_t read_frame(char* output, std::size_t byte_count);
  std::size_t read_file(char* output, std::size_t byte_count);

  std::string path_;
  gzip_file file_;
  std::size_t remaining_frame_bytes_ = 0;
  ship::message_reader frame_reader_;
  std::string handshake_;
  model::node_status status_;
};

class capture_writer {
 public:
  capture_writer(std::string path, std::string_view handshake, const model::node_status& status);
  void write(std::string_view message);
  /// Throws if the file could not be completed.
  void close();

 private:
  [[noreturn]] void throw_write_error() const;

  std::string path_;
  gzip_file file_;
};

}  // namespace windlass::replay
