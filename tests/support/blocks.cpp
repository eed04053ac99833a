#include "tests/support/blocks.hpp"

#include "runtime/abi/abi_json.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"
#include "runtime/replay/capture.hpp"
#include "tests/support/process.hpp"

namespace windlass::test {
namespace {

/// Returns a pseudorandom digest, which is much cheaper to compute than a hash.
digest make_fake_digest(std::uint64_t seed) {
  std::array<std::uint64_t, 4> words{};
  for (auto& word : words) {
    seed = hash_name(name{seed + 1});
    word = seed;
  }
  return std::bit_cast<digest>(words);
}

void pack_action(packer& out, const action_spec& action, std::size_t ordinal, std::uint64_t sequence) {
  const auto receiver = action.receiver == name{} ? action.account : action.receiver;
  out.write_varuint(1).write_varuint(ordinal).write_varuint(receiver == action.account ? 0 : 1);
  out.write_value(true)
      .write_varuint(0)
      .write_value(receiver)
      .write_value(make_fake_digest(sequence))
      .write_value(sequence)
      .write_value(sequence / 3);
  out.write_varuint(1).write_value(action.actor).write_value(sequence / 7).write_varuint(1).write_varuint(2);
  out.write_value(receiver)
      .write_value(action.account)
      .write_value(action.action_name)
      .write_varuint(1)
      .write_value(action.actor)
      .write_value("active"_n);
  out.write_prefixed_bytes(action.data)
      .write_value(false)
      .write_value(std::int64_t{25})
      .write_prefixed_bytes(action.console);
  out.write_varuint(0).write_value(false).write_value(false).write_prefixed_bytes(action.return_value);
}

void pack_transaction(packer& out, const transaction_spec& transaction, std::uint64_t& sequence) {
  out.write_varuint(0)
      .write_value(make_fake_digest(~sequence))
      .write_value(transaction.status)
      .write_value(std::uint32_t{100})
      .write_varuint(16);
  out.write_value(std::int64_t{80})
      .write_value(std::uint64_t{128})
      .write_value(false)
      .write_varuint(transaction.actions.size());
  for (std::size_t i = 0; i < transaction.actions.size(); ++i)
    pack_action(out, transaction.actions[i], i + 1, sequence++);
  out.write_value(false).write_value(false).write_value(false).write_value(!transaction.failed_deferred.empty());
  for (const auto& failed_transaction : transaction.failed_deferred)
    pack_transaction(out, failed_transaction, sequence);
  out.write_value(false);
}

}  // namespace

const std::string& get_handshake() {
  static const auto text = replay::capture_reader{get_source_path("tests/fixtures/features.ship.gz")}.get_handshake();
  return text;
}

std::string make_abi_with_fields(std::string_view fields) {
  std::string fields_json;
  for (const auto field : split_text(fields, ' '))
    fields_json += fmt::format(R"({}{{"name":"{}","type":"{}"}})", fields_json.empty() ? "" : ",",
                               split_text(field, ':').front(), split_text(field, ':').back());
  return abi::pack_json(R"({"version":"eosio::abi/1.2","actions":[{"name":"note","type":"item"}],)"
                        R"("tables":[{"name":"items","type":"item"}],"structs":[{"name":"item","fields":[)" +
                        fields_json + "]}]}");
}

action_spec make_setabi_action(name account, std::string_view packed) {
  return {"eosio"_n, "setabi"_n, packer{}.write_value(account).write_prefixed_bytes(packed).str()};
}

std::string pack_traces(const std::vector<transaction_spec>& transactions, std::uint64_t first_sequence) {
  packer out;
  out.write_varuint(transactions.size());
  for (const auto& transaction : transactions) pack_transaction(out, transaction, first_sequence);
  return std::move(out).str();
}

std::string pack_row(const row_spec& row) {
  return packer{}
      .write_varuint(0)
      .write_value(row.code)
      .write_value(row.scope)
      .write_value(row.table)
      .write_value(row.key)
      .write_value(row.code)
      .write_prefixed_bytes(row.value)
      .str();
}

std::string pack_deltas(const block_content& content) {
  std::vector<table_spec> tables{{"account"}, {"contract_row"}};
  for (const auto& [account, abi] : content.accounts)
    tables[0].rows.emplace_back(
        true,
        packer{}.write_varuint(0).write_value(account).write_value(std::uint32_t{0}).write_prefixed_bytes(abi).str());
  for (const auto& row : content.rows) tables[1].rows.emplace_back(row.is_present, pack_row(row));
  tables.append_range(content.native_tables);
  std::erase_if(tables, [](const table_spec& table) { return table.rows.empty(); });

  packer out;
  out.write_varuint(tables.size());
  for (const auto& table : tables) {
    out.write_varuint(0).write_prefixed_bytes(table.table).write_varuint(table.rows.size());
    for (const auto& [present, bytes] : table.rows) out.write_value(present).write_prefixed_bytes(bytes);
  }
  return std::move(out).str();
}

replay::stored_block pack_block(const block_content& content, const std::optional<model::block_position>& previous,
                                std::uint32_t block_num, std::uint64_t salt, std::uint32_t slot) {
  // A block id starts with the block number in big-endian order.
  auto id = make_fake_digest(salt << 32 | block_num);
  for (std::size_t i = 0; i < sizeof block_num; ++i) id[i] = static_cast<char>(block_num >> (24 - 8 * i));
  return {.position = {block_num, id},
          .previous = previous,
          .parts = {packer{}.write_value(slot).write_value("producer"_n).str(),
                    pack_traces(content.transactions, get_first_sequence(block_num)), pack_deltas(content)}};
}

}  // namespace windlass::test
