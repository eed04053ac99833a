// The standard output of `subscribe`: an event is acknowledged only once its whole line is stored.
#pragma once

#include <windlass/client.hpp>

#include "runtime/base/buffer.hpp"

namespace windlass::tools {

/// Appends the event's JSON, with the fields of `event` that are not part of it, and a newline.
void append_event_line(buffer& lines, const client::event& event);

class event_output {
 public:
  /// Without `ack_on_write`, a file is synchronized to disk, and a pipe or socket throws a `refused` error.
  explicit event_output(bool ack_on_write);

  /// Call after acquiring the lock. Discards buffered lines, and a partial line that a crash left in the file.
  void reset();
  buffer& get_buffer() { return lines_; }
  void flush();
  /// Returns the `cursor` of the last event, or an empty string if standard output is not a file or there is none.
  std::string read_last_cursor() const;

 private:
  void remove_partial_line() const;

  buffer lines_;
  bool is_file_ = false;
  bool needs_sync_ = false;
};

}  // namespace windlass::tools
