// Table-driven tests of state machines: each row applies some inputs to a new fixture, and lists the expected actions.
#pragma once

#include <variant>

#include "runtime/model/batch.hpp"
#include "tests/support/test.hpp"

namespace windlass::test {

template <class Fixture>
struct scenario {
  std::string_view name;
  void (*apply_inputs)(Fixture&);
  std::string_view expected_trace;
};

template <class Fixture>
void check_scenarios(std::initializer_list<scenario<Fixture>> table) {
  for (const auto& row : table) {
    Fixture fixture;
    row.apply_inputs(fixture);
    CAF_CHECK_EQUAL(fmt::format("{}: {}", row.name, fixture.trace),
                    fmt::format("{}: {}", row.name, row.expected_trace));
  }
}

/// A base for fixtures, which define `describe_action` for each action type. An empty description is omitted.
struct action_recorder {
  void append(const std::string& description) {
    if (!description.empty()) trace += (trace.empty() ? "" : ", ") + description;
  }
  template <class Action>
  void record_actions(this auto& self, const std::vector<Action>& actions) {
    for (const auto& action : actions)
      self.append(std::visit([&](const auto& typed_action) { return self.describe_action(typed_action); }, action));
  }

  std::string trace;
};

inline model::block_position make_position(std::uint32_t block_num, char branch_letter = 'a') {
  return {.num = block_num, .id = {branch_letter, static_cast<char>(block_num)}};
}

inline std::string describe_result(const error_or<>& result) {
  return std::string{result ? "success" : get_error_code(result.error().kind)};
}

inline std::unexpected<operation_error> make_failure(error_kind kind) {
  return std::unexpected{operation_error{kind, "a test error"}};
}

/// Each block has one entry of one event and 10 bytes. `failure` appends a block that failed to decode with that error.
inline model::decoded_batch make_decoded_batch(std::uint64_t seq, std::vector<model::block_metadata> blocks,
                                               std::optional<error_kind> failure = {}) {
  model::encoded_events events;
  for (std::uint32_t count = 1; count <= blocks.size(); ++count) {
    events.payloads.append("0123456789");
    events.entries.push_back({.bytes = 10, .event_count = 1});
    events.block_ends.push_back(count);
  }
  if (failure) {
    events.failure = make_failure(*failure).error();
    blocks.emplace_back();
  }
  return {.seq = seq,
          .input_bytes = 100,
          .blocks = std::move(blocks),
          .encoded = std::make_shared<const model::encoded_events>(std::move(events))};
}

inline model::block_metadata make_block(std::uint32_t block_num, model::fork_cause fork = model::fork_cause::none) {
  return {.position = make_position(block_num, fork == model::fork_cause::none ? 'a' : 'b'), .fork = fork};
}

}  // namespace windlass::test
