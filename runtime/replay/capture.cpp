#include "runtime/replay/capture.hpp"

#include <zlib.h>

#include <system_error>

#include "runtime/base/error.hpp"
#include "runtime/base/limits.hpp"

namespace windlass::replay {
namespace {

gzip_file open_gzip(const std::string& path, const char* mode) {
  gzip_file file{gzopen(path.c_str(), mode), gzclose};
  if (!file)
    throw operation_error{error_kind::refused, "cannot open {}: {}", path, std::generic_category().message(errno)};
  gzbuffer(file.get(), 256 * limits::kib);
  return file;
}

}  // namespace

capture_reader::capture_reader(std::string path)
    : path_{std::move(path)},
      file_{open_gzip(path_, "rb")},
      frame_reader_{[this](char* output, std::size_t byte_count) { return read_frame(output, byte_count); }} {
  const auto check_header = [&](bool is_valid) {
    if (!is_valid)
      throw operation_error{error_kind::malformed, "{} is not a capture: it must begin with a handshake and a status",
                            path_};
  };
  check_header(open_frame() && remaining_frame_bytes_ <= limits::handshake_bytes);
  handshake_ = frame_reader_.read_bytes(remaining_frame_bytes_);
  check_header(open_frame() && frame_reader_.read_varuint() == static_cast<std::uint8_t>(ship::result_kind::status));
  status_ = frame_reader_.parse(limits::kib, ship::read_status);
}

ship::message_reader* capture_reader::read_next_result() {
  while (open_frame()) {
    const auto kind = frame_reader_.read_varuint();
    if (kind > static_cast<std::uint8_t>(ship::result_kind::blocks_v1))
      throw operation_error{error_kind::unsupported_protocol, "{} contains a result of the unknown kind {}", path_,
                            kind};
    if (static_cast<ship::result_kind>(kind) != ship::result_kind::status) return &frame_reader_;
  }
  return nullptr;
}

bool capture_reader::open_frame() {
  frame_reader_.finish_message();
  std::array<char, sizeof(std::uint32_t)> length{};
  if (read_file(length.data(), 1) == 0) return false;
  remaining_frame_bytes_ = length.size() - 1;
  read_frame(length.data() + 1, remaining_frame_bytes_);
  remaining_frame_bytes_ = load_unaligned<std::uint32_t>(length.data());
  return true;
}

std::size_t capture_reader::read_frame(char* output, std::size_t byte_count) {
  byte_count = std::min(byte_count, remaining_frame_bytes_);
  if (read_file(output, byte_count) != byte_count)
    throw operation_error{error_kind::malformed, "{} ends in the middle of a frame", path_};
  remaining_frame_bytes_ -= byte_count;
  return byte_count;
}

std::size_t capture_reader::read_file(char* output, std::size_t byte_count) {
  const auto read_bytes = gzfread(output, 1, byte_count, file_.get());
  int error = Z_OK;
  const char* const error_message = gzerror(file_.get(), &error);
  if (read_bytes < byte_count && error != Z_OK)
    throw operation_error{error_kind::malformed, "cannot read {}", error_message};
  return read_bytes;
}

capture_writer::capture_writer(std::string path, std::string_view handshake, const model::node_status& status)
    : path_{std::move(path)}, file_{open_gzip(path_, "wb1")} {
  write(handshake);
  write(ship::pack_message(status));
}

void capture_writer::write(std::string_view message) {
  const auto length = static_cast<std::uint32_t>(message.size());
  if (gzfwrite(&length, sizeof length, 1, file_.get()) != 1 ||
      gzfwrite(message.data(), 1, length, file_.get()) != message.size())
    throw_write_error();
}

void capture_writer::close() {
  if (gzclose(file_.release()) != Z_OK) throw_write_error();
}

void capture_writer::throw_write_error() const {
  throw operation_error{error_kind::refused, "cannot write {}: {}", path_, std::generic_category().message(errno)};
}

}  // namespace windlass::replay
