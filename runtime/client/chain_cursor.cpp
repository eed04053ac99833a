#include "runtime/client/chain_cursor.hpp"

#include <zlib.h>

#include <tuple>

#include "runtime/base/cursor.hpp"
#include "runtime/base/limits.hpp"
#include "runtime/base/text.hpp"

namespace windlass::client {
namespace {

// The text is the Base64 encoding of: the version, the flags, the fields of `for_each_number`, the block id if it is
// set, the event key, and a CRC-32. The checksum detects a cursor that was truncated or altered in storage.
constexpr std::uint8_t cursor_version = 1;
constexpr unsigned boundary_mask = 3, block_id_flag = 4, fork_flag = 8, complete_entry_flag = 16;

template <class Cursor, class Visit>
void for_each_number(Cursor& position, Visit visit) {
  visit(position.scope.chain_tag);
  visit(position.scope.environment_hash);
  visit(position.scope.policy_hash);
  visit(position.scope.generation);
  visit(position.start_block);
  visit(position.irreversible_block);
  visit(position.block_num);
  visit(position.hint.id);
  visit(position.hint.block_tag);
}

[[noreturn]] void throw_invalid_cursor(std::string_view cause) {
  throw operation_error{error_kind::cursor_invalid, "the cursor {}", cause};
}

}  // namespace

chain_cursor make_start_cursor(const index_scope& scope, std::uint32_t block_num) {
  return {.scope = scope, .start_block = block_num, .block_num = std::max(block_num, 1U) - 1};
}

std::string format_cursor(const chain_cursor& position) {
  std::string bytes;
  bytes.reserve(128 + position.event_key.size());
  const auto append_value = [&](const auto& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  append_value(cursor_version);
  append_value(static_cast<std::uint8_t>(std::to_underlying(position.offset) | (position.block_id ? block_id_flag : 0) |
                                         (position.is_fork ? fork_flag : 0) |
                                         (position.hint.is_complete ? complete_entry_flag : 0)));
  for_each_number(position, append_value);
  if (position.block_id) append_value(*position.block_id);
  bytes += position.event_key;
  append_value(compute_checksum(bytes));
  return to_base64(bytes);
}

chain_cursor parse_cursor(std::string_view text) {
  if (text.size() > limits::cursor_bytes)
    throw_invalid_cursor(fmt::format("is longer than {} bytes", limits::cursor_bytes));
  text = trim_whitespace(text);
  const auto bytes = parse_base64(text).value_or("");
  constexpr auto checksum_bytes = sizeof(std::uint32_t);
  const auto content = std::string_view{bytes}.substr(0, bytes.size() - checksum_bytes);
  // The checksum does not cover the Base64 padding, or the unused bits of the last character.
  if (bytes.size() <= checksum_bytes || to_base64(bytes) != text ||
      load_unaligned<std::uint32_t>(&bytes[content.size()]) != compute_checksum(content))
    throw_invalid_cursor("was not issued by windlass, or has been truncated or altered");

  cursor input{content};
  if (input.read<std::uint8_t>() != cursor_version) throw_invalid_cursor("was issued by a later release of windlass");
  chain_cursor position;
  std::uint8_t flags = 0;
  bool is_valid = input.try_read(flags) && (flags & boundary_mask) != boundary_mask;
  for_each_number(position, [&](auto& value) { is_valid = is_valid && input.try_read(value); });
  if ((flags & block_id_flag) != 0) is_valid = is_valid && input.try_read(position.block_id.emplace());
  position.offset = static_cast<chain_cursor::boundary>(flags & boundary_mask);
  position.is_fork = (flags & fork_flag) != 0;
  position.hint.is_complete = (flags & complete_entry_flag) != 0;
  position.event_key = input.get_remaining_bytes();
  const bool needs_block_id = position.is_fork || position.offset != chain_cursor::boundary::after_block;
  if (!is_valid || (needs_block_id && !position.block_id) ||
      std::max(position.block_num, position.irreversible_block) == UINT32_MAX)
    throw_invalid_cursor("has invalid fields");
  return position;
}

std::string describe_finality(const chain_cursor& position) {
  return fmt::format("The consumer's events below block {} are final and complete",
                     std::min(position.get_resume_block(), position.get_floor_block() + 1));
}

bool is_behind(const chain_cursor& lhs, const chain_cursor& rhs) {
  return std::tuple{lhs.get_resume_block(), lhs.hint.id, lhs.hint.is_complete} <
         std::tuple{rhs.get_resume_block(), rhs.hint.id, rhs.hint.is_complete};
}

std::uint32_t compute_checksum(std::string_view bytes) {
  return static_cast<std::uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

std::uint32_t get_block_num(const digest& block_id) {
  return std::byteswap(load_unaligned<std::uint32_t>(block_id.data()));
}

std::uint64_t get_block_tag(const digest& block_id) {
  return load_unaligned<std::uint64_t>(block_id.data() + sizeof(std::uint32_t));
}

}  // namespace windlass::client
