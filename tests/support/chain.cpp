#include "tests/support/chain.hpp"

#include <simdjson.h>

#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"
#include "runtime/base/time.hpp"

namespace windlass::test {
namespace {

constexpr std::array contracts{"alpha"_n, "beta"_n, "gamma"_n};
// The count is small so that an account often returns to an earlier ABI. Version 0 means no ABI.
constexpr std::uint32_t abi_version_count = 6;

const std::string& get_packed_abi(std::uint32_t version) {
  static const auto packed_abis = [] {
    std::array<std::string, abi_version_count> packed;
    for (std::size_t i = 1; i < packed.size(); ++i) packed[i] = make_abi_with_fields(fmt::format("v{}:uint32", i));
    return packed;
  }();
  return packed_abis.at(version);
}

}  // namespace

/// Generates one block, and records its expected events with `@` as a placeholder for the block number and id.
class chain::block_generator {
 public:
  block_generator(random_engine& random, std::uint32_t block_num, const abi_versions& previous_abis)
      : abis{previous_abis}, random_{random}, previous_abis_{previous_abis}, sequence_{get_first_sequence(block_num)} {}

  void generate_state_snapshot() {
    content.accounts = {{"eosio"_n, ""}, {"eosio.null"_n, ""}};
    events = {"n:@:account:eosio", "n:@:account:eosio.null"};
    for (const auto contract : contracts) abis[contract] = 1 + get_random_below(random_, abi_version_count - 1);
    add_deltas(4, false);
  }

  void generate_traffic() {
    if (get_random_below(random_, 5) == 0) return;
    for (auto count = get_random_below(random_, 4); count > 0; --count) add_transaction();
    add_deltas(get_random_below(random_, 3), true);
  }

  block_content content;
  abi_versions abis;
  std::vector<std::string> events;

 private:
  void add_transaction() {
    auto& transaction = content.transactions.emplace_back();
    const bool is_failed = get_random_below(random_, 8) == 0;
    if (is_failed) transaction.status = transaction_spec::outcome::hard_fail;
    for (auto count = 1 + get_random_below(random_, 3); count > 0; --count, ++sequence_) {
      const auto contract = contracts.at(get_random_below(random_, contracts.size()));
      const bool changes_abi = get_random_below(random_, 7) == 0;
      const auto number = get_random_below(random_, changes_abi ? abi_version_count : 1000);
      transaction.actions.push_back(changes_abi ? make_setabi_action(contract, get_packed_abi(number))
                                                : action_spec{contract, "note"_n, packer{}.write_value(number).str()});
      if (is_failed) continue;
      events.push_back(fmt::format("a:@:{} {}", sequence_, format_value(changes_abi ? 0 : abis[contract], number)));
      if (changes_abi) abis[contract] = number;
    }
  }

  void add_deltas(std::uint32_t row_count, bool with_removals) {
    for (const auto& [contract, version] : abis) {
      if (previous_abis_.contains(contract) && previous_abis_.at(contract) == version) continue;
      content.accounts.emplace_back(contract, get_packed_abi(version));
      events.push_back("n:@:account:" + to_string(contract));
    }
    for (std::uint64_t key = 0; key < row_count; ++key) {
      const auto contract = contracts.at(get_random_below(random_, contracts.size()));
      const auto number = get_random_below(random_, 1000);
      const bool is_present = !with_removals || get_random_below(random_, 3) != 0;
      content.rows.push_back({.code = contract,
                              .table = "items"_n,
                              .key = key,
                              .value = packer{}.write_value(number).str(),
                              .is_present = is_present});
      events.push_back(fmt::format("d:@:{}:main:items:{} {}", to_string(contract), key,
                                   format_value((is_present ? abis : previous_abis_).at(contract), number)));
    }
  }

  static std::string format_value(std::uint32_t version, std::uint32_t number) {
    return version == 0 ? "{} error" : fmt::format(R"({{"v{}":{}}})", version, number);
  }

  random_engine& random_;
  const abi_versions& previous_abis_;
  std::uint64_t sequence_;
};

chain::chain(options chain_options)
    : options_{chain_options},
      random_{std::make_shared<random_engine>(chain_options.seed)},
      first_slot_{static_cast<std::uint32_t>((get_unix_time_ms() - slot_to_unix_ms(0)) / 500)} {
  const abi_versions no_abis;
  block_generator generator{*random_, get_first_block(), no_abis};
  generator.generate_state_snapshot();
  append_block(generator.content, std::move(generator.abis), std::move(generator.events));
}

void chain::produce_blocks(std::uint32_t block_count) {
  for (std::uint32_t i = 0; i < block_count; ++i) {
    block_generator generator{*random_, get_head().position.num + 1, records_.back().abis};
    generator.generate_traffic();
    append_block(generator.content, std::move(generator.abis), std::move(generator.events));
  }
}

void chain::add_block(const block_content& content) {
  append_block(content, records_.back().abis, {});
}

void chain::append_block(const block_content& content, abi_versions abis, std::vector<std::string> events) {
  const auto index = static_cast<std::uint32_t>(records_.size());
  const auto block_num = get_first_block() + index;
  auto block = pack_block(content, index == 0 ? std::nullopt : std::optional{get_head().position}, block_num,
                          (*random_)(), first_slot_ + index);
  if (index == 0) block.parts[1].reset();
  irreversible_block_ = std::max(irreversible_block_, block_num - std::min(index, options_.finality_lag));
  block.irreversible = irreversible_block_;

  const auto block_label = fmt::format("{}:{:.16}", block_num, to_hex(block.position.id));
  for (auto& event : events) event.replace(event.find('@'), 1, block_label);
  if (!events.empty()) events.back() += " last";
  records_.push_back({std::make_shared<replay::stored_block>(std::move(block)), std::move(abis), std::move(events)});
}

void chain::roll_back(std::uint32_t block_count) {
  records_.resize(records_.size() - block_count);
}

void chain::copy_to_model(replay::chain_model& model) const {
  auto common_block_count = records_.size();
  while (common_block_count > 0 && model.find_block(records_[common_block_count - 1].block->position.num) !=
                                       records_[common_block_count - 1].block)
    --common_block_count;
  for (; common_block_count < records_.size(); ++common_block_count)
    model.apply_block(records_[common_block_count].block);
  model.chain_id = id;
}

std::vector<std::string> chain::get_expected_events(std::uint32_t from, std::uint32_t to) const {
  std::vector<std::string> expected_events;
  for (const auto& record : records_)
    if (from <= record.block->position.num && record.block->position.num <= to)
      expected_events.append_range(record.events);
  return expected_events;
}

event_summary summarize_event(std::string_view json) {
  thread_local simdjson::dom::parser parser;
  const simdjson::dom::object event = parser.parse(json.data(), json.size());
  const auto has_field = [&](const char* key) { return event[key].error() == simdjson::SUCCESS; };
  const std::string_view kind = event["kind"];
  const std::string_view id = event["event_id"];
  event_summary summary{.text = std::string{id.substr(id.find(':') + 1)}, .is_fork = kind == "fork"};
  summary.block_num =
      static_cast<std::uint32_t>(event[summary.is_fork ? "forked_from_block" : "block_num"].get_uint64());
  summary.is_abi_guessed = has_field("abi_guessed");
  if (has_field("cause")) summary.cause = std::string_view{event["cause"]};
  if (kind == "action" || kind == "delta")
    summary.text += ' ' + simdjson::minify(event[kind == "action" ? "data" : "value"]);
  if (has_field("decode_error")) summary.text += " error";
  if (has_field("last_in_block")) summary.text += " last";
  return summary;
}

void consumer_model::apply_event(const event_summary& event) {
  if (!event.is_fork) {
    retained_events.push_back(event);
    return;
  }
  forks.push_back(event);
  std::string first_rolled_back;
  while (!retained_events.empty() && retained_events.back().block_num > event.block_num) {
    first_rolled_back = retained_events.back().text;
    retained_events.pop_back();
  }
  const auto new_head = split_text(event.text, ':').back();
  if (event.cause.empty() && first_rolled_back.contains(new_head)) spurious_fork_ = event.text;
}

std::string consumer_model::describe_mismatch(const std::vector<std::string>& expected) const {
  if (!spurious_fork_.empty()) return "the fork event " + spurious_fork_ + " replaced a block with the same block";
  const auto [actual_event, expected_event] =
      std::ranges::mismatch(retained_events, expected, {}, &event_summary::text);
  if (actual_event == retained_events.end() && expected_event == expected.end()) return "";
  return fmt::format("event {} is {}, expected {}", actual_event - retained_events.begin(),
                     actual_event == retained_events.end() ? "missing" : actual_event->text,
                     expected_event == expected.end() ? "no further event" : *expected_event);
}

}  // namespace windlass::test
