#include "tests/benchmark/shapes.hpp"

#include "runtime/base/text.hpp"
#include "tests/support/chain.hpp"

namespace windlass::bench {
namespace {

using test::get_random_below;

constexpr std::string_view transfer_fields = "from:name to:name quantity:asset memo:string";
constexpr std::string_view order_fields =
    "id:uint64 owner:name price:float64 bid:extended_asset placed:time_point_sec tags:name[] note:string?";
constexpr auto field_types = std::to_array<std::string_view>(
    {"name", "uint64", "asset", "uint32", "string", "time_point", "checksum256", "bool", "int64", "uint8", "float64"});

class workload_builder {
 public:
  explicit workload_builder(std::string_view label)
      : workload_{std::string{label}, test::get_handshake(), compute_sha256("a generated chain")} {
    current_block_.accounts = {{"eosio"_n, ""}, {"eosio.null"_n, ""}};
  }

  /// Sets an ABI whose action and table both have `fields` for the contract with the index `contract`.
  void deploy_contract(std::size_t contract, std::string_view fields, bool with_setabi_action = false) {
    fields_.resize(std::max(fields_.size(), contract + 1));
    fields_[contract] = fields;
    const auto packed = test::make_abi_with_fields(fields);
    if (with_setabi_action)
      current_block_.transactions.push_back({{test::make_setabi_action(get_contract_name(contract), packed)}});
    current_block_.accounts.emplace_back(get_contract_name(contract), packed);
  }

  std::string make_random_fields(std::size_t field_count) {
    std::string fields = fmt::format("id{}:uint64", random());
    for (auto index = field_count - 1; index > 0; --index)
      fields += fmt::format(" field_{}:{}", index, field_types.at(get_random_below(random, field_types.size())));
    return fields;
  }

  void add_action(std::size_t contract, std::size_t notification_count = 0) {
    const test::action_spec action{.account = get_contract_name(contract),
                                   .action_name = "note"_n,
                                   .data = make_payload(contract),
                                   .actor = make_random_account()};
    auto& actions = current_block_.transactions.emplace_back().actions;
    actions.push_back(action);
    for (std::size_t i = 0; i < notification_count; ++i) actions.emplace_back(action).receiver = make_random_account();
  }

  void add_row(std::size_t contract) {
    current_block_.rows.push_back({.code = get_contract_name(contract),
                                   .table = "items"_n,
                                   .key = random() >> 24,
                                   .value = make_payload(contract),
                                   .is_present = get_random_below(random, 6) != 0,
                                   .scope = make_random_account()});
  }

  /// Generates `block_count` blocks, and calls `add_content` `calls_per_block` times for each.
  workload generate_blocks(std::size_t block_count, std::size_t calls_per_block,
                           const std::function<void()>& add_content) {
    finish_block();
    for (std::size_t block_index = 0; block_index < block_count; ++block_index) {
      for (std::size_t i = 0; i < calls_per_block; ++i) add_content();
      finish_block();
    }
    return std::move(workload_);
  }

  test::random_engine random{1};
  std::size_t max_string_bytes = 60;

 private:
  static name get_contract_name(std::size_t index) { return name{std::to_underlying("contract"_n) + (index << 4)}; }
  name make_random_account() { return name{(random() | 1ULL << 63) & ~0xfULL}; }

  void finish_block() {
    const auto block_num = static_cast<std::uint32_t>(workload_.blocks.size() + 1);
    workload_.blocks.push_back(std::make_shared<replay::stored_block>(
        test::pack_block(std::exchange(current_block_, {}), std::nullopt, block_num, 0, 1'600'000'000 + block_num)));
  }

  std::string make_payload(std::size_t contract) {
    packer out;
    for (const auto field : split_text(fields_.at(contract), ' '))
      pack_random_value(out, split_text(field, ':').back());
    return std::move(out).str();
  }

  void pack_random_value(packer& out, std::string_view type) {
    constexpr std::uint64_t eos_with_four_decimals = 0x534f4504;
    if (type.ends_with("[]") || type.ends_with('?')) {
      const auto count = get_random_below(random, type.ends_with('?') ? 2 : 5);
      out.write_varuint(count);
      for (std::uint32_t i = 0; i < count; ++i) pack_random_value(out, type.substr(0, type.find_first_of("[?")));
    } else if (type.ends_with("asset")) {
      out.write_value(random() >> 36).write_value(eos_with_four_decimals);
      if (type == "extended_asset") out.write_value(make_random_account());
    } else if (type == "string") {
      out.write_prefixed_bytes(make_random_text());
    } else if (type == "name") {
      out.write_value(make_random_account());
    } else if (type == "float64") {
      out.write_value(get_random_below(random, 10'000'000) / 1000.0);
    } else if (type.ends_with("int64") || type == "time_point") {
      out.write_value(random() >> (type == "time_point" ? 13 : get_random_below(random, 64)));
    } else {
      static const std::map<std::string_view, std::size_t> sizes{
          {"bool", 1},         {"uint8", 1},       {"uint32", 4},    {"time_point_sec", 4},
          {"checksum256", 32}, {"public_key", 33}, {"signature", 65}};
      if (sizes.at(type) > 32) out.write_value(std::uint8_t{0});  // The curve type.
      for (std::size_t i = 0; i < sizes.at(type); ++i) out.write_value(static_cast<std::uint8_t>(random()));
    }
  }

  std::string make_random_text() {
    constexpr auto words = std::to_array<std::string_view>(
        {"payment ", "for ", "order ", "12345 ", "deposit:", "thanks, ", "https://example.com/a/b ", "the ", "and ",
         "QmYwAPJzv5CZsnA625s3Xf2nemtYgPpHdWEz79ojWnPbdG ", "\"quoted\" ", "line\n", "перевод ", "转账 "});
    std::string text;
    for (const auto size = get_random_below(random, max_string_bytes); text.size() < size;)
      text += words.at(get_random_below(random, words.size()));
    return text;
  }

  workload workload_;
  test::block_content current_block_;
  std::vector<std::string> fields_;
};

/// Token transfers with their notifications and balances, and an exchange's orders.
workload generate_market_workload(workload_builder& builder, std::size_t block_count, std::size_t transaction_count) {
  builder.deploy_contract(0, transfer_fields);
  builder.deploy_contract(1, "balance:asset");
  builder.deploy_contract(2, order_fields);
  builder.deploy_contract(3, transfer_fields);
  return builder.generate_blocks(block_count, transaction_count, [&] {
    if (get_random_below(builder.random, 20) == 0) builder.add_action(3);  // About 1% of the events.
    if (get_random_below(builder.random, 3) == 0) {
      builder.add_action(2);
      builder.add_row(2);
    } else {
      builder.add_action(0, 2);
      builder.add_row(1);
      builder.add_row(1);
    }
  });
}

workload generate_contract_workload(workload_builder& builder, std::size_t contract_count, std::size_t block_count) {
  for (std::size_t i = 0; i < contract_count; ++i) builder.deploy_contract(i, builder.make_random_fields(12));
  return builder.generate_blocks(block_count, 500,
                                 [&] { builder.add_action(get_random_below(builder.random, contract_count)); });
}

}  // namespace

workload generate_workload(std::string_view shape) {
  workload_builder builder{shape};
  if (shape == "mixed") return generate_market_workload(builder, 100, 400);
  if (shape == "small-blocks") return generate_market_workload(builder, 10'000, 2);
  if (shape == "many-contracts") return generate_contract_workload(builder, 5000, 200);
  if (shape == "empty-blocks") {  // On a real node, an empty block still contains the action `onblock`.
    builder.deploy_contract(0, "timestamp:time_point_sec producer:name previous:checksum256 action_mroot:checksum256");
    return builder.generate_blocks(20'000, 1, [&] { builder.add_action(0); });
  }
  if (shape == "wide-rows") {
    builder.deploy_contract(0, builder.make_random_fields(120));
    return builder.generate_blocks(50, 300, [&] { builder.add_row(0); });
  }
  if (shape == "long-strings") {
    builder.max_string_bytes = 8000;
    builder.deploy_contract(0, transfer_fields);
    return builder.generate_blocks(50, 200, [&] { builder.add_action(0); });
  }
  if (shape == "keys") {
    builder.deploy_contract(0, "account:name key:public_key proof:signature");
    return builder.generate_blocks(50, 1000, [&] { builder.add_action(0); });
  }
  constexpr std::size_t contract_count = 50;
  for (std::size_t i = 0; i < contract_count; ++i) builder.deploy_contract(i, builder.make_random_fields(12));
  std::size_t call_count = 0;
  return builder.generate_blocks(3000, 100, [&] {
    const auto contract = get_random_below(builder.random, contract_count);
    ++call_count;
    if (call_count % 100 == 50)
      builder.deploy_contract(contract, builder.make_random_fields(12), true);
    else
      builder.add_action(contract);
  });
}

workload generate_abi_workload(std::size_t abi_count) {
  workload_builder builder{"stored-abis"};
  return generate_contract_workload(builder, abi_count, 1);
}

}  // namespace windlass::bench
