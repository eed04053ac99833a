// The tail command for irreversible finality or cursors. Unlike the plain tail, it stops at a gap.
#pragma once

#include "runtime/client/tail_reader.hpp"
#include "tools/windlass/common.hpp"

namespace windlass::tools {

struct cursor_tail_options {
  client::finality mode = client::finality::head;
  std::string cursor;  ///< Overrides the start point unless it is empty.
  bool with_cursors = false;
};

void tail_by_cursor(const opened_index& index, const client::tail_reader_options& reader_options,
                    const cursor_tail_options& options);

}  // namespace windlass::tools
