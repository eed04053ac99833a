#include "tools/windlass/event_output.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "runtime/base/error.hpp"
#include "runtime/base/limits.hpp"
#include "runtime/client/event_scanner.hpp"
#include "tools/windlass/child_process.hpp"

namespace windlass::tools {
namespace {

constexpr std::string_view event_prefix = R"({"kind":")";

void write_to_stdout(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto bytes_written = write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (bytes_written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(bytes_written));
    } else if (errno == EAGAIN) {
      pollfd output{STDOUT_FILENO, POLLOUT, 0};
      poll(&output, 1, -1);
    } else if (errno != EINTR) {
      throw_system_error("write to standard output", errno);
    }
  }
}

std::string read_range(const file_descriptor& file, off_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  if (pread(file.get(), bytes.data(), size, offset) != std::ssize(bytes))
    throw_system_error("read the end of the output file", errno);
  return bytes;
}

off_t find_last_line(const file_descriptor& file, off_t file_size) {
  constexpr off_t chunk_bytes = 64 * limits::kib;
  for (auto end = file_size; end > 0; end -= chunk_bytes) {
    const auto begin = std::max<off_t>(end - chunk_bytes, 0);
    const auto newline = read_range(file, begin, static_cast<std::size_t>(end - begin)).rfind('\n');
    if (newline != std::string::npos) return begin + static_cast<off_t>(newline) + 1;
  }
  return 0;
}

}  // namespace

void append_event_line(buffer& lines, const client::event& event) {
  lines.append(event.json);
  if ((event.replayed || !event.cursor.empty()) && event.json.ends_with('}')) {
    lines.truncate(lines.size() - 1);
    if (event.replayed) lines.append(R"(,"replayed":true)");
    if (!event.cursor.empty())
      lines.append(fmt::format(R"(,"irreversible_block":{},"cursor":"{}")", event.irreversible_block, event.cursor));
    lines.push_back('}');
  }
  lines.push_back('\n');
}

event_output::event_output(bool ack_on_write) {
  struct stat status{};
  if (fstat(STDOUT_FILENO, &status) != 0) throw_system_error("write to standard output", errno);
  is_file_ = S_ISREG(status.st_mode);
  needs_sync_ = is_file_ && !ack_on_write;
  if (!ack_on_write && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
    throw operation_error{
        error_kind::refused,
        "standard output is a {}: if its reader exits, the events in its buffer are lost. Use --long-running "
        "-- PROGRAM, redirect to a file, or accept that with --ack-on-write",
        S_ISFIFO(status.st_mode) ? "pipe" : "socket"};
}

void event_output::reset() {
  lines_.clear();
  if (is_file_) remove_partial_line();
}

void event_output::flush() {
  write_to_stdout(lines_.view());
  lines_.clear();
  if (needs_sync_ && fdatasync(STDOUT_FILENO) != 0 && errno != EINVAL)
    throw_system_error("synchronize standard output to disk", errno);
}

/// Skips the lines that are not events, such as a log that was redirected to the same file.
std::string event_output::read_last_cursor() const {
  constexpr int max_skipped_line_count = 100'000;
  struct stat status{};
  if (!is_file_ || fstat(STDOUT_FILENO, &status) != 0) return "";
  const file_descriptor file{open("/proc/self/fd/1", O_RDONLY | O_CLOEXEC), "read the cursor from the output file"};
  client::event_scanner scanner;
  auto end = status.st_size;
  for (int line_count = 0; end > 0 && line_count < max_skipped_line_count; ++line_count) {
    const auto begin = find_last_line(file, end - 1);
    const auto line = read_range(file, begin, static_cast<std::size_t>(end - begin));
    const auto json = std::string_view{line}.substr(std::min(line.find('{'), line.size()));
    if (to_optional(try_invoke([&] { return scanner.read_field(json, "/event_id").has_value(); })) == true)
      return scanner.read_field(json, "/cursor").value_or("");
    end = begin;
  }
  if (end == 0) return "";
  throw operation_error{error_kind::refused,
                        "the last {} lines of the output file contain no event, so its cursor is unknown",
                        max_skipped_line_count};
}

/// The event of a partial line was not acknowledged. Its redelivery must begin on a new line.
void event_output::remove_partial_line() const {
  struct stat status{};
  if (fstat(STDOUT_FILENO, &status) != 0 || status.st_size == 0) return;
  // Standard output itself is write-only.
  const int fd = open("/proc/self/fd/1", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return write_to_stdout("\n");
  const file_descriptor file{fd, "open the output file"};
  const auto line_offset = find_last_line(file, status.st_size);
  if (line_offset == status.st_size) return;
  const auto prefix_size = std::min(static_cast<std::size_t>(status.st_size - line_offset), event_prefix.size());
  // Text that is not an event belongs to another writer.
  if (!event_prefix.starts_with(read_range(file, line_offset, prefix_size)) ||
      ftruncate(STDOUT_FILENO, line_offset) != 0)
    return write_to_stdout("\n");
  lseek(STDOUT_FILENO, 0, SEEK_END);
}

}  // namespace windlass::tools
