// Maintains eosio.token balances that stay correct across forks, crashes and redeliveries.
//
//   balances REDIS_URL LEDGER_FILE
//
// Reads the new events, adds them to the ledger, and prints each balance in the token's smallest unit.
#include <windlass/client.hpp>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <tuple>

namespace client = windlass::client;

namespace {

/// Block number, global sequence, account and token. A redelivered event has the same key, so it is counted once.
using ledger_key = std::tuple<std::uint32_t, std::uint64_t, std::string, std::string>;
using ledger = std::map<ledger_key, std::int64_t>;

std::string get_required_field(const client::event& event, const std::string& pointer) {
  if (auto value = event.field(pointer)) return *value;
  throw std::runtime_error{"the event has no " + pointer};  // The event is retried, then becomes a dead letter.
}

void apply_event(const client::event& event, ledger& entries) {
  if (event.kind == client::event_kind::fork) {
    entries.erase(entries.lower_bound({event.block_num + 1, 0, "", ""}), entries.end());
    return;
  }

  auto quantity = get_required_field(event, "/data/quantity");  // "0.1003 SYS"
  std::erase(quantity, '.');
  const auto units = std::stoll(quantity);
  const auto token = quantity.substr(quantity.find(' ') + 1);
  const auto sequence = std::stoull(get_required_field(event, "/global_sequence"));
  entries[{event.block_num, sequence, get_required_field(event, "/data/to"), token}] = units;
  if (const auto from = event.field("/data/from")) entries[{event.block_num, sequence, *from, token}] = -units;
}

ledger load_ledger(const std::string& path) {
  ledger entries;
  std::ifstream file{path};
  ledger_key key;
  auto& [block_num, sequence, account, token] = key;
  for (std::int64_t units = 0; file >> block_num >> sequence >> account >> token >> units;) entries[key] = units;
  return entries;
}

void save_ledger(const ledger& entries, const std::string& path) {
  std::ofstream file{path + ".new"};
  for (const auto& [key, units] : entries) {
    const auto& [block_num, sequence, account, token] = key;
    file << block_num << ' ' << sequence << ' ' << account << ' ' << token << ' ' << units << '\n';
  }
  if (!file.flush()) throw std::runtime_error{"cannot write " + path + ".new"};
  std::filesystem::rename(path + ".new", path);
}

void update_balances(const std::string& redis_url, const std::string& path) {
  ledger entries;
  client::consumer consumer{
      {.redis_url = redis_url},
      {.subscription_id = "balances",
       // Without `receiver`, a transfer also matches as the notifications of its sender and its recipient.
       .filters = {{.account = "eosio.token", .name = "issue", .receiver = "eosio.token"},
                   {.account = "eosio.token", .name = "transfer", .receiver = "eosio.token"}},
       .start = client::start_point::oldest(),
       .follow = false,
       .before_acknowledging = [&] { save_ledger(entries, path); },
       // The file is loaded only after the lock is acquired, because the active instance may change it until then.
       .after_acquiring_lock = [&] { entries = load_ledger(path); }}};
  consumer.run([&](const client::event& event) { apply_event(event, entries); });

  std::map<std::pair<std::string, std::string>, std::int64_t> balances;
  for (const auto& [key, units] : entries) balances[{std::get<2>(key), std::get<3>(key)}] += units;
  for (const auto& [account_and_token, units] : balances)
    std::cout << account_and_token.first << ' ' << account_and_token.second << ' ' << units << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw std::runtime_error{"usage: balances REDIS_URL LEDGER_FILE"};
    update_balances(argv[1], argv[2]);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
