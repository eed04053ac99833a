#include "runtime/base/temporary_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "runtime/base/error.hpp"

namespace windlass {

temporary_file::temporary_file(std::uint64_t expected_bytes) {
  const char* const configured_directory = std::getenv("TMPDIR");
  directory_ = configured_directory != nullptr && *configured_directory != '\0' ? configured_directory : "/var/tmp";
  auto path = directory_ + "/windlass-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  check_result(descriptor >= 0);
  unlink(path.c_str());
  file_.reset(fdopen(descriptor, "w+"));
  check_result(file_ != nullptr);
  if (const auto available_bytes = std::filesystem::space(directory_).available; available_bytes < expected_bytes)
    throw operation_error{
        error_kind::temporary_file,
        "a temporary file needs {} bytes, and {} has {} available. Set TMPDIR to a directory on a larger disk",
        expected_bytes, directory_, available_bytes};
}

void temporary_file::write(std::string_view bytes) {
  check_result(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
}

void temporary_file::rewind() {
  check_result(std::fseek(file_.get(), 0, SEEK_SET) == 0);
}

std::size_t temporary_file::read(char* out, std::size_t count) {
  const auto read_count = std::fread(out, 1, count, file_.get());
  check_result(std::ferror(file_.get()) == 0);
  return read_count;
}

void temporary_file::check_result(bool has_succeeded) const {
  if (!has_succeeded)
    throw operation_error{error_kind::temporary_file,
                          "cannot use a temporary file in {}: {}. Set TMPDIR to a writable directory with enough space",
                          directory_, std::generic_category().message(errno)};
}

}  // namespace windlass
