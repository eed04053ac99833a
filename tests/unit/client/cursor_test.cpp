// The text form of a cursor, and the indexes that accept it. The simulation covers resumption within one index.
#define CAF_SUITE cursor
#include "runtime/client/cursor_resolver.hpp"
#include "runtime/client/cursor_tracker.hpp"
#include "runtime/redis/keys.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::client;

namespace {

using boundary = chain_cursor::boundary;

// Applications have stored cursors like this one, so this text must never change.
constexpr std::string_view golden_cursor =
    "ARWId2ZVRDMiEQsAAAAWAAAAAwAAAGQAAAB2AAAAeAAAAAcAAAAAAAAAAFBcGKMBAAARAP/u3cy7qgAAAHirq6urq6urq6urq6ur"
    "q6urq6urq6urq6urq6urYToxMjA6MDAwMDAwNzhhYmFiYWJhYjo0MjAwAyHmuA==";

digest make_block_id(std::uint32_t block_num, char branch = 'a') {
  return parse_digest(fmt::format("{:08x}{}", block_num, std::string(56, branch))).value();
}

std::string describe_cursor(const chain_cursor& position) {
  const auto& [scope, start_block, irreversible_block, block_num, offset, block_id, is_fork, event_key, hint] =
      position;
  return fmt::format("{:x} {} {} {}; {} {} {} {} {} {} '{}'; {} {:x} {}", scope.chain_tag, scope.environment_hash,
                     scope.policy_hash, scope.generation, start_block, irreversible_block, block_num,
                     std::to_underlying(offset), block_id ? to_hex(*block_id) : "-", is_fork, event_key,
                     format_entry_id(hint.id), hint.block_tag, hint.is_complete);
}

std::string get_parse_error_code(std::string_view text) {
  const auto result = try_invoke([&] { return parse_cursor(text); });
  return std::string{result ? "no error" : get_error_code(result.error().kind)};
}

/// An index of the blocks 10 to 15, with one event each. It is irreversible up to block 12.
class fixed_index final : public index_view {
 public:
  /// The entry of each block has the id `first_entry_id` + its block number.
  explicit fixed_index(entry_number first_entry_id = 0, char branch = 'a')
      : id_offset_{first_entry_id}, branch_{branch} {}

  snapshot_ptr read_snapshot() override {
    checkpoint.block = {.num = head_block, .id = make_block_id(head_block, branch_)};
    return std::make_shared<const index_snapshot>(
        index_snapshot::inputs{.chain_id = chain_id,
                               .checkpoint = checkpoint,
                               .stream = {.last_id = format_entry_id(id_offset_ + head_block),
                                          .length = head_block + 1 - checkpoint.first_block},
                               .forks = forks_});
  }

  page_ptr find_entry(entry_number first_id) override {
    const auto entry_id = std::max(first_id, id_offset_ + checkpoint.first_block);
    if (entry_id > id_offset_ + head_block) return nullptr;
    const auto block_num = static_cast<std::uint32_t>(entry_id - id_offset_);
    const auto json = fmt::format(
        R"({{"kind":"action","block_num":{0},"block_id":"{1}","event_id":"chain:a:{0}:{1:.16}:1","last_in_block":true}})",
        block_num, to_hex(make_block_id(block_num, branch_)));
    using enum redis::reply::kind;
    const redis::reply fields{.type = array, .items = {{text, std::string{redis::json_field}}, {text, json}}};
    const redis::reply entry{.type = array, .items = {{text, format_entry_id(entry_id)}, fields}};
    return std::make_shared<const event_page>(0, entry_list{std::span{&entry, 1}}, chain_id);
  }

  entry_number find_entry_before_block(std::uint32_t block_num) override {
    return block_num > checkpoint.first_block ? id_offset_ + std::min(block_num - 1, head_block) : 0;
  }

  std::optional<digest> find_recent_block_id(std::uint32_t block_num) override {
    if (block_num < std::max(checkpoint.irreversible, checkpoint.first_block)) return std::nullopt;
    return make_block_id(block_num, branch_);
  }

  page_result read_page(entry_number after_id, bool, std::size_t) override {
    return {.page = find_entry(after_id + 1), .snapshot = read_snapshot()};
  }

  void wait_for_entry(entry_number) override {}

  static constexpr std::uint32_t head_block = 15;
  digest chain_id = compute_sha256("a chain");
  model::checkpoint_record checkpoint{
      .environment = "production", .policy = "all", .first_block = 10, .irreversible = 12};

 private:
  entry_number id_offset_;
  char branch_;
  std::shared_ptr<const fork_table> forks_ = std::make_shared<const fork_table>(std::vector<fork_table::fork>{});
};

/// Returns the cursor after the event of `block_num` in a default `fixed_index`.
chain_cursor issue_cursor(std::uint32_t block_num) {
  fixed_index index;
  const auto snapshot = index.read_snapshot();
  cursor_tracker tracker{finality::head, make_start_cursor(snapshot->scope, 10), false};
  tracker.advance(index.find_entry(block_num)->get_positions().front(), *snapshot);
  return parse_cursor(format_cursor(tracker.get_cursor()));
}

/// Returns the id of the entry after which reading continues, followed by the fork event if there is one.
std::string resolve_position(index_view& index, const chain_cursor& position) {
  const auto location = resolve_cursor(index, position, finality::head);
  return location.awaited_block ? "waiting" : format_entry_id(location.after_id) + location.fork_json;
}

}  // namespace

CAF_TEST(the golden cursor is parsed) {
  CAF_CHECK_EQUAL(describe_cursor(parse_cursor(golden_cursor)),
                  "1122334455667788 11 22 3; 100 118 120 1 "
                  "00000078abababababababababababababababababababababababababababab false "
                  "'a:120:00000078abababab:4200'; 1800000000000-7 aabbccddeeff0011 true");
}

CAF_TEST(every kind of cursor survives a round trip) {
  const index_scope scope{.chain_tag = UINT64_MAX, .environment_hash = 1, .policy_hash = 2, .generation = 3};
  std::vector positions{chain_cursor{}, make_start_cursor(scope, 1), make_start_cursor(scope, UINT32_MAX - 1)};
  for (const auto offset : {boundary::after_block, boundary::after_event, boundary::before_event})
    for (const bool is_fork : {false, true})
      for (const std::string_view event_key : {"", "k", "k\n", "n:7:\xff"})
        positions.push_back({.scope = scope,
                             .start_block = 4,
                             .irreversible_block = 5,
                             .block_num = 6,
                             .offset = offset,
                             .block_id = make_block_id(is_fork ? 7 : 6),
                             .is_fork = is_fork,
                             .event_key = std::string{event_key},
                             .hint = {.id = ~entry_number{}, .block_tag = 8, .is_complete = !is_fork}});
  for (const auto& position : positions)
    CAF_CHECK_EQUAL(describe_cursor(parse_cursor(format_cursor(position))), describe_cursor(position));
}

CAF_TEST(surrounding whitespace is ignored) {
  for (const std::string_view whitespace : {" ", "\t", "\n", "\r\n"})
    CAF_CHECK_EQUAL(describe_cursor(parse_cursor(fmt::format("{0}{1}{0}", whitespace, golden_cursor))),
                    describe_cursor(parse_cursor(golden_cursor)));
}

CAF_TEST(every truncation and every changed character is rejected) {
  std::vector<std::string> accepted_texts;
  const auto check_text = [&](const std::string& text) {
    if (get_parse_error_code(text) != "cursor-invalid") accepted_texts.push_back(text);
  };
  // The three lengths have different Base64 padding.
  for (const std::string_view key_suffix : {"", "0", "00"}) {
    auto position = parse_cursor(golden_cursor);
    position.event_key += key_suffix;
    const auto text = format_cursor(position);
    for (std::size_t index = 0; index < text.size(); ++index) {
      check_text(text.substr(0, index));
      check_text(text.substr(index + 1));
      for (int byte = 0; byte < 256; ++byte) {
        auto changed_text = text;
        changed_text[index] = static_cast<char>(byte);
        if (changed_text != text) check_text(changed_text);
      }
    }
  }
  CAF_CHECK_EQUAL(accepted_texts, std::vector<std::string>{});
}

CAF_TEST(oversized and inconsistent cursors are rejected) {
  CHECK_ERROR(parse_cursor(std::string(limits::cursor_bytes + 1, 'A')), cursor_invalid, "1024");
  CAF_CHECK_EQUAL(get_parse_error_code(format_cursor({.is_fork = true})), "cursor-invalid");
  CAF_CHECK_EQUAL(get_parse_error_code(format_cursor({.offset = boundary::after_event})), "cursor-invalid");
  CAF_CHECK_EQUAL(get_parse_error_code(format_cursor({.block_num = UINT32_MAX})), "cursor-invalid");
}

CAF_TEST(a cursor of another chain or environment is rejected) {
  fixed_index same_index;
  CAF_CHECK_EQUAL(resolve_position(same_index, issue_cursor(14)), "0-14");
  fixed_index other_chain;
  other_chain.chain_id = compute_sha256("another chain");
  CHECK_ERROR(resolve_position(other_chain, issue_cursor(14)), cursor_mismatch, "chain");
  fixed_index other_environment;
  other_environment.checkpoint.environment = "staging";
  CHECK_ERROR(resolve_position(other_environment, issue_cursor(14)), cursor_mismatch, "chain.environmentId");
}

CAF_TEST(a cursor of another generation is accepted only if its block is confirmed) {
  fixed_index same_blocks{100};
  same_blocks.checkpoint.generation = 2;
  CAF_CHECK_EQUAL(resolve_position(same_blocks, issue_cursor(11)), "0-111");
  CAF_CHECK_EQUAL(resolve_position(same_blocks, issue_cursor(14)), "0-114");

  fixed_index other_blocks{100, 'b'};
  other_blocks.checkpoint.generation = 2;
  CHECK_ERROR(resolve_position(other_blocks, issue_cursor(11)), cursor_mismatch, "11");
  CHECK_ERROR(resolve_position(other_blocks, issue_cursor(14)), cursor_mismatch, "generation", "14");

  same_blocks.checkpoint.first_block = 12;
  CHECK_ERROR(resolve_position(same_blocks, issue_cursor(11)), cursor_mismatch, "generation", "11");
  CHECK_ERROR(resolve_position(same_blocks, issue_cursor(10)), cursor_expired, "11", "12");
}

CAF_TEST(a cursor of another filter policy is accepted only if its entry still exists) {
  fixed_index continued_index;
  continued_index.checkpoint.policy = "contracts=alpha";
  CAF_CHECK_EQUAL(resolve_position(continued_index, issue_cursor(14)), "0-14");

  fixed_index rebuilt_index{100};
  CAF_CHECK_EQUAL(resolve_position(rebuilt_index, issue_cursor(14)), "0-114");
  rebuilt_index.checkpoint.policy = "contracts=alpha";
  CHECK_ERROR(resolve_position(rebuilt_index, issue_cursor(14)), cursor_mismatch, "filter");
}
