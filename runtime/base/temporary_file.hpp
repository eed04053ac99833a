// An unnamed file for data that is too large for memory.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace windlass {

/// Created in `$TMPDIR`, by default /var/tmp, since /tmp is often in memory. Failures throw a `temporary_file` error.
class temporary_file {
 public:
  /// Fails immediately if `expected_bytes` do not fit, instead of filling a disk that the node may be using.
  explicit temporary_file(std::uint64_t expected_bytes = 0);

  void write(std::string_view bytes);
  void rewind();
  /// Returns 0 at the end of the file.
  std::size_t read(char* out, std::size_t count);

  /// For positioned I/O and mappings, instead of the functions above.
  int get_descriptor() const { return fileno(file_.get()); }
  /// Throws with the cause in `errno` unless `has_succeeded`.
  void check_result(bool has_succeeded) const;

 private:
  std::string directory_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

}  // namespace windlass
