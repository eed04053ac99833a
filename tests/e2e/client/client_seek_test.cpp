// Tests the search for a block's position in a stream with forks.
#define CAF_SUITE client_seek
#include <random>

#include "runtime/client/seek.hpp"
#include "runtime/client/stream_state.hpp"
#include "runtime/redis/checkpoint.hpp"
#include "tests/e2e/client/client_fixture.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

enum class writer_kind : std::uint8_t { windlass, parser2 };

/// Writes a random chain with forks, and records every entry to compute the expected position of each block.
struct forking_stream_fixture : client_fixture {
  explicit forking_stream_fixture(unsigned seed) : generator{seed} {}

  void append_blocks(writer_kind writer, int block_count) {
    for (int i = 0; i < block_count; ++i) {
      if (head_block > 12 && generator() % 8 == 0)
        append_fork(writer, head_block - 1 - static_cast<std::uint32_t>(generator() % 10));
      ++head_block;
      for (auto remaining_count = generator() % 4; remaining_count > 0; --remaining_count) {
        const bool has_last_in_block = writer == writer_kind::windlass && remaining_count == 1;
        const auto id =
            add_entry(make_action_event("e", head_block, has_last_in_block ? R"(,"last_in_block":true)" : ""));
        written_entries.emplace_back(id, head_block);
      }
      if (writer == writer_kind::parser2 && head_block > 12 && !written_entries.empty() &&
          written_entries.back().second == head_block && generator() % 10 == 0)
        add_entry(make_action_event("a dead letter that parser2 replayed", 1));
    }
  }

  void append_fork(writer_kind writer, std::uint32_t last_valid_block) {
    const auto id = add_entry(
        make_fork_event(last_valid_block + 1, writer == writer_kind::windlass ? last_valid_block : head_block));
    if (writer == writer_kind::windlass) redis.call({"ZADD", keys.forks, std::to_string(last_valid_block), id});
    head_block = last_valid_block;
    written_entries.emplace_back(id, head_block);
  }

  /// Returns the index in `written_entries` of the first entry that a reader starting at `block` must read.
  std::size_t get_expected_index(std::uint32_t block) const {
    auto index = written_entries.size();
    while (index > 0 && written_entries[index - 1].second >= block) --index;
    return index;
  }

  std::size_t find_entry_index(std::uint32_t block) {
    const auto after_id = client::parse_entry_id(
        client::find_position(redis.get_connection(), keys, client::start_point::block(block)).after_id);
    return static_cast<std::size_t>(std::ranges::count_if(
        written_entries, [&](const auto& entry) { return client::parse_entry_id(entry.first) <= after_id; }));
  }

  std::mt19937 generator;
  std::uint32_t head_block = 1;
  std::vector<std::pair<std::string, std::uint32_t>> written_entries{{add_entry(make_action_event("e", 1)), 1}};
};

client::stream_position find_block_position(client_fixture& fixture, std::uint32_t block) {
  return client::find_position(fixture.redis.get_connection(), fixture.keys, client::start_point::block(block));
}

}  // namespace

CAF_TEST(every block is found after the last fork below it in streams from windlass and parser2) {
  for (unsigned seed = 0; seed < 3; ++seed) {
    forking_stream_fixture fixture{seed};
    fixture.append_blocks(seed == 0 ? writer_kind::windlass : writer_kind::parser2, 90);
    fixture.append_blocks(seed == 1 ? writer_kind::parser2 : writer_kind::windlass, 90);
    for (std::uint32_t block = 2; block <= fixture.head_block; ++block)
      CAF_CHECK_EQUAL(fixture.find_entry_index(block), fixture.get_expected_index(block));
  }
}

CAF_TEST(without the fork list a position may be earlier but skips no events) {
  forking_stream_fixture fixture{7};
  fixture.append_blocks(writer_kind::windlass, 150);
  fixture.redis.call({"DEL", fixture.keys.forks});
  for (std::uint32_t block = 2; block <= fixture.head_block; ++block)
    CAF_CHECK_LESS_OR_EQUAL(fixture.find_entry_index(block), fixture.get_expected_index(block));
}

CAF_TEST(seeking does not scan the whole stream) {
  client_fixture fixture;
  for (std::uint32_t block = 1; block <= 20'000; ++block)
    fixture.redis.get_connection().send({"XADD", fixture.keys.stream, "*", "data", make_action_event("e", block)});
  fixture.redis.get_connection().discard_replies(20'000, 0);
  fixture.redis.call({"CONFIG", "RESETSTAT"});
  const auto after_id = find_block_position(fixture, 9000).after_id;
  const auto output_bytes = std::stoi(fixture.redis.get_connection().read_info("stats")["total_net_output_bytes"]);
  CAF_CHECK_LESS(output_bytes, 300'000);  // The stream has 2 MB.
  CAF_CHECK_EQUAL(fixture.redis.call({"XRANGE", fixture.keys.stream, after_id, after_id})[0][1][1].text,
                  make_action_event("e", 8999));
}

CAF_TEST(a block that is not completely in the stream is rejected) {
  client_fixture fixture;
  fixture.add_actions({"a", "b"}, 5);
  fixture.add_actions({"c"}, 6);
  CAF_CHECK_EQUAL(find_block_position(fixture, 5).after_id, "0-0");
  CHECK_ERROR(find_block_position(fixture, 4), refused, "4", "5");
  fixture.redis.call({"XTRIM", fixture.keys.stream, "MAXLEN", "2"});
  CHECK_ERROR(find_block_position(fixture, 5), refused, "5", "trim");
  CAF_CHECK_EQUAL(find_block_position(fixture, 6).skip_below_block, 0U);
  fixture.redis.call({"XTRIM", fixture.keys.stream, "MAXLEN", "0"});
  fixture.redis.call({"HSET", fixture.keys.sync, "block_num", "6"});
  CHECK_ERROR(find_block_position(fixture, 6), refused, "6", "trim");
  CAF_CHECK_EQUAL(find_block_position(fixture, 7).skip_below_block, 7U);
}

CAF_TEST(the first blocks of an index are found even if they have no events) {
  client_fixture fixture;
  fixture.add_actions({"a", "b"}, 5);
  fixture.redis.get_connection().call(redis::make_checkpoint_command(fixture.keys.checkpoint, {.first_block = 3}));
  CAF_CHECK_EQUAL(find_block_position(fixture, 3).after_id, "0-0");
  CHECK_ERROR(find_block_position(fixture, 2), refused, "2", "5");
  fixture.redis.call({"XTRIM", fixture.keys.stream, "MAXLEN", "1"});
  CHECK_ERROR(find_block_position(fixture, 3), refused, "3", "5");
}
