#include "tests/support/deposit_history.hpp"

#include "runtime/abi/abi_json.hpp"
#include "runtime/base/text.hpp"
#include "tests/support/chain.hpp"
#include "tests/support/process.hpp"

namespace windlass::test {
namespace {

class deposit_generator {
 public:
  explicit deposit_generator(std::uint64_t seed) : random_{seed}, chain_{{.seed = seed}} {}

  deposit_history generate_history(std::uint32_t block_count) && {
    history_.content.chain.chain_id = chain_.id;
    history_.content.chain.apply_block(chain_.get_block(chain_.get_first_block()));
    deploy_tokens();
    while (get_head_num() < block_count) {
      const auto reversible_count = get_head_num() - std::max(chain_.get_irreversible_block(), token_block_num);
      if (reversible_count > 1 && get_random_below(random_, 6) == 0)
        add_fork(1 + get_random_below(random_, reversible_count - 1));
      else
        add_blocks(1);
    }
    return std::move(history_);
  }

 private:
  struct transfer {
    name from = "alice"_n;
    name to{};
    std::uint32_t amount = 0;  ///< In units of 0.0001 SYS.
  };

  static constexpr name token = "eosio.token"_n;
  static constexpr name fake_token = "fake.token"_n;
  static constexpr std::uint32_t token_block_num = 2;

  std::uint32_t get_head_num() const { return chain_.get_head().position.num; }
  void append_pending_block(std::uint32_t block_num) {
    history_.content.pending_blocks.push_back(chain_.get_block(block_num));
  }

  void deploy_tokens() {
    const auto packed_abi = abi::pack_json(
        R"({"version":"eosio::abi/1.2","actions":[{"name":"transfer","type":"transfer"}],"structs":[{"name":"transfer",
        "fields":[{"name":"from","type":"name"},{"name":"to","type":"name"},{"name":"quantity","type":"asset"},
        {"name":"memo","type":"string"}]}]})");
    chain_.add_block({.transactions = {{.actions = {make_setabi_action(token, packed_abi),
                                                    make_setabi_action(fake_token, packed_abi)}}},
                      .accounts = {{token, packed_abi}, {fake_token, packed_abi}}});
    append_pending_block(token_block_num);
  }

  /// Returns the action and its notifications to the sender and the recipient.
  static transaction_spec make_transaction(name contract, const transfer& payment) {
    constexpr std::uint64_t symbol = 0x53'59'53'04;  // 4,SYS
    const auto data = packer{}
                          .write_value(payment.from)
                          .write_value(payment.to)
                          .write_value(std::int64_t{payment.amount})
                          .write_value(symbol)
                          .write_prefixed_bytes("memo")
                          .str();
    transaction_spec transaction;
    for (const auto receiver : {contract, payment.from, payment.to})
      transaction.actions.push_back(
          {.account = contract, .action_name = "transfer"_n, .data = data, .receiver = receiver});
    return transaction;
  }

  void add_transfer_block() {
    block_content content;
    deposit_list deposits;
    for (auto count = 1 + get_random_below(random_, get_random_below(random_, 10) == 0 ? 30 : 4); count > 0; --count) {
      // An earlier amount is a transaction that returns after a fork, or a second deposit of the same value.
      const auto amount =
          get_random_below(random_, 4) == 0 ? 1 + get_random_below(random_, last_amount_) : ++last_amount_;
      const transfer payment{.to = amount % 2 == 0 ? "bob"_n : "carol"_n, .amount = amount};
      auto& transaction = content.transactions.emplace_back(make_transaction(token, payment));
      switch (get_random_below(random_, 6)) {
        case 0: transaction = make_transaction(fake_token, payment); break;
        case 1:
          transaction = make_transaction(token, {.from = payment.to, .to = payment.from, .amount = amount});
          break;
        case 2: transaction.status = transaction_spec::outcome::hard_fail; break;
        default:
          deposits.push_back(fmt::format("{} {}.{:04} SYS", to_string(payment.to), amount / 10'000, amount % 10'000));
      }
    }
    chain_.add_block(content);
    history_.deposits_by_block_id[chain_.get_head().position.id] = std::move(deposits);
  }

  void add_blocks(std::uint32_t block_count) {
    for (; block_count > 0; --block_count) {
      if (get_random_below(random_, 3) == 0)
        chain_.produce_blocks();
      else
        add_transfer_block();
      append_pending_block(get_head_num());
    }
  }

  /// The replacement is one block longer, so `depth` must be less than the number of reversible blocks.
  void add_fork(std::uint32_t depth) {
    const auto first_branch = chain_;
    chain_.roll_back(depth);
    add_blocks(depth + 1);
    if (get_random_below(random_, 3) != 0) return;
    chain_ = first_branch;
    for (auto block_num = get_head_num() - depth + 1; block_num <= get_head_num(); ++block_num)
      append_pending_block(block_num);
    add_blocks(2);
  }

  random_engine random_;
  chain chain_;
  deposit_history history_{.content = {get_handshake()}};
  std::uint32_t last_amount_ = 1;
};

}  // namespace

deposit_history load_recorded_deposits() {
  // The transfers that were submitted while the capture was recorded, by the index of the frame that contains them.
  const std::map<std::size_t, deposit_list> deposits_by_frame{
      {12, {"bob 10000.0000 SYS"}}, {50, {"bob 0.1003 SYS"}},                       // Orphaned.
      {53, {"bob 0.1003 SYS"}},     {85, {"bob 0.1005 SYS"}},                       // Orphaned.
      {86, {"carol 0.1006 SYS"}},                                                   // Orphaned.
      {90, {"bob 0.1005 SYS"}},     {113, {"bob 0.1009 SYS", "carol 0.1010 SYS"}},  // Orphaned.
      {126, {"carol 0.1022 SYS"}},                                                  // Orphaned.
      {137, {"carol 0.1021 SYS"}},  {161, {"bob 0.1009 SYS"}},
      {192, {"bob 0.1027 SYS"}},    // Orphaned, then restored by frame 202.
      {196, {"carol 0.1028 SYS"}},  // Orphaned.
      {218, {"carol 0.1032 SYS"}}};
  // The handshake, the status and block 1 precede the pending blocks.
  constexpr std::size_t first_pending_frame = 3;
  deposit_history history{replay::replay_content::load_capture(get_source_path("tests/fixtures/forks.ship.gz"), false)};
  for (const auto& [frame, deposits] : deposits_by_frame)
    history.deposits_by_block_id[history.content.pending_blocks.at(frame - first_pending_frame)->position.id] =
        deposits;
  return history;
}

deposit_history generate_deposits(std::uint64_t seed, std::uint32_t block_count) {
  return deposit_generator{seed}.generate_history(block_count);
}

}  // namespace windlass::test
