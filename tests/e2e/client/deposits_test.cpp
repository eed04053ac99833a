// Runs docs/examples/deposits.ts while the consumers, the servers, the indexer and Redis are killed at random.
// WINDLASS_SEEDS=FIRST-LAST selects the seeds. A seed fixes the chain and the faults, but not the processes' timing.
#define CAF_SUITE deposits
#include <fmt/ranges.h>

#include <future>
#include <set>
#include <thread>

#include "runtime/base/text.hpp"
#include "tests/support/deposit_history.hpp"
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/npm_project.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

/// Any 16 consecutive seeds cover every combination, and the seeds 1 to 6 cover every pair of values.
struct scenario {
  explicit scenario(std::uint64_t seed) {
    constexpr std::array<unsigned, 16> combinations{0b0001, 0b0000, 0b0111, 0b1011, 0b1100, 0b1110, 0b0101, 0b0010,
                                                    0b0011, 0b0100, 0b0110, 0b1000, 0b1001, 0b1010, 0b1101, 0b1111};
    const auto bits = combinations.at(seed % combinations.size());
    is_recorded = (bits & 1U) != 0;
    is_msgpack = (bits & 2U) != 0;
    has_small_high_water = (bits & 4U) != 0;
    is_irreversible = (bits & 8U) != 0;
  }

  bool is_recorded;
  bool is_msgpack;
  bool has_small_high_water;
  bool is_irreversible;
};

enum class fault : std::uint8_t { consumer, server, indexer, redis_restored, redis_emptied };

/// A process that a crash leaves stopped until the next `start`.
struct service {
  void start() {
    if (!instance) instance.emplace(command);
  }
  void kill() {
    if (instance) earlier_output += instance->get_output();
    instance.reset();
  }

  std::vector<std::string> command;
  std::optional<process> instance;
  std::string earlier_output;
};

struct crash_statistics {
  std::size_t payout_count = 0;
  std::size_t fault_count = 0;
  std::size_t rolled_back_count = 0;  ///< Orphaned deposits that were seen in the `pending` table.
};

class crash_run {
 public:
  crash_run(std::uint64_t seed, const npm_project& project)
      : random_{seed},
        scenario_{seed},
        history_{scenario_.is_recorded ? load_recorded_deposits() : generate_deposits(seed, 120)},
        node_{{"127.0.0.1", 0}, make_paced_content()},
        watcher_{{"node", get_source_path(typescript_client_path) + "/test/watch_deposits.ts", get_database_path()}} {
    const auto windlass_path = get_program_path("windlass");
    services_["indexer"].command = {windlass_path, "start", "--config", write_config("indexer.yaml", {})};
    // Each replica has its own server, so a standby takes over when either process of the active pair crashes.
    for (const std::string replica : {"0", "1"}) {
      const auto address = fmt::format("127.0.0.1:{}", find_free_port());
      services_["server" + replica].command = {windlass_path, "serve", "--config",
                                               write_config(replica + ".yaml", {{"api.listen", address}})};
      services_["consumer" + replica].command = {
          "node",
          project.get_path(scenario_.is_irreversible ? "irreversible.ts" : "head.ts"),
          "ws://" + address,
          get_database_path(),
          "bob",
          "carol"};
    }
  }

  /// Throws if the example's tables are ever wrong, or do not catch up with the chain.
  crash_statistics run() {
    std::vector faults{fault::consumer,       fault::consumer,     fault::consumer, fault::server,
                       fault::server,         fault::indexer,      fault::indexer,  fault::redis_restored,
                       fault::redis_restored, fault::redis_emptied};
    const auto block_count = history_.content.pending_blocks.size();
    const auto step_count = faults.size();
    start_services();
    for (std::size_t step = 0; step < step_count; ++step) {
      const auto step_block_count = block_count * (step + 1) / step_count - block_count * step / step_count;
      const auto leading_count = get_random_below(random_, step_block_count);
      const auto trailing_count = 1 + get_random_below(random_, step_block_count - leading_count);
      apply_blocks(leading_count);
      // Without this wait, the fault occurs during the recovery from the previous fault.
      if (step == 0 || get_random_below(random_, 3) != 0) wait_for_expected_tables();
      apply_blocks(step_block_count - leading_count - trailing_count);
      const auto fault_iterator = faults.begin() + get_random_below(random_, faults.size());
      inject_fault(*fault_iterator);
      faults.erase(fault_iterator);
      apply_blocks(trailing_count);
      start_services();
    }
    wait_for_expected_tables();
    return collect_statistics();
  }

  std::string describe_processes() {
    std::string description = fmt::format("faults: {}\n", fmt::join(fault_log_, ", "));
    for (auto& [service_name, service] : services_) {
      service.kill();
      const auto& output = service.earlier_output;
      description +=
          fmt::format("-- {}\n{}", service_name, output.substr(output.size() - std::min(output.size(), 4000UZ)));
    }
    return description + watcher_.get_stderr();
  }

 private:
  std::string get_database_path() const { return files_.get_path("deposits.db"); }

  replay::replay_content make_paced_content() const {
    auto content = history_.content;
    content.advances_on_demand = false;
    return content;
  }

  std::string write_config(const std::string& file_name, setting_map extra_settings) const {
    const setting_map settings{{"ship.url", fmt::format("ws://127.0.0.1:{}", node_.get_port())},
                               {"redis.url", redis_.get_url()},
                               {"start.from", "first"},
                               {"stream.format", scenario_.is_msgpack ? "msgpack" : "json"},
                               {"lease.ttlMs", "500"},
                               {"xtrim.intervalMs", "100"},
                               {"backpressure.highWater", scenario_.has_small_high_water ? "30" : ""},
                               {"backpressure.lowWater", scenario_.has_small_high_water ? "15" : ""},
                               {"reconnect.backoffSeconds", "[0.02, 0.1]"},
                               {"reconnect.maxAttempts", "1000"}};
    return files_.write_file(file_name, format_settings_yaml(settings, std::move(extra_settings)));
  }

  void apply_blocks(std::size_t block_count) {
    for (; block_count > 0; --block_count) {
      node_.update_content([](replay::replay_content& content) { content.apply_next_block(); });
      std::this_thread::sleep_for(std::chrono::microseconds{get_random_below(random_, 8000)});
      if (get_random_below(random_, 25) == 0 && is_redis_running_) redis_.call({"SAVE"});
    }
  }

  void inject_fault(fault kind) {
    std::vector<std::string> targets;
    if (kind == fault::indexer) {
      targets = {"indexer"};
    } else if (kind == fault::consumer || kind == fault::server) {
      const std::string role = kind == fault::consumer ? "consumer" : "server";
      const auto replica_mask = 1 + get_random_below(random_, 3);
      for (const unsigned replica : {0U, 1U})
        if ((replica_mask >> replica & 1U) != 0) targets.push_back(role + std::to_string(replica));
    } else {
      redis_.kill();
      is_redis_running_ = false;
      if (kind == fault::redis_emptied) std::filesystem::remove(redis_.get_path("dump.rdb"));
      fault_log_.emplace_back(kind == fault::redis_emptied ? "Redis emptied" : "Redis restored");
      // An indexer that crashes too has no record of what Redis lost.
      if (get_random_below(random_, 3) == 0) targets = {"indexer"};
    }
    check_services();
    for (const auto& target : targets) services_.at(target).kill();
    fault_log_.append_range(targets);
  }

  void start_services() {
    if (!is_redis_running_) redis_.start();
    is_redis_running_ = true;
    for (auto& [service_name, service] : services_) service.start();
  }

  /// Restarts a consumer whose compare-and-set failed. Throws if a process has exited for any other reason.
  void check_services() {
    for (auto& [service_name, service] : services_) {
      if (!service.instance || service.instance->is_running()) continue;
      if (!service.instance->get_stderr().contains("\nError: another replica"))
        throw operation_error{error_kind::internal, "{} exited with status {}", service_name,
                              service.instance->wait_for_exit()};
      service.kill();
      service.start();
    }
  }

  /// Returns the tables for the node's current branch, in the format of watch_deposits.ts.
  std::string get_expected_tables() {
    deposit_list payouts;
    deposit_list pending;
    node_.update_content([&](replay::replay_content& content) {
      // A real node completes a switch to another branch before it reports anything.
      while (content.chain.get_head().position.num < content.highest_block_num) content.apply_next_block();
      const auto status = content.chain.get_status();
      for (std::uint32_t block_num = 1; block_num <= status.head.num; ++block_num) {
        const bool is_final = block_num <= status.irreversible.num;
        if (!is_final && scenario_.is_irreversible) break;
        for (const auto& deposit : history_.deposits_by_block_id[content.chain.find_block(block_num)->position.id])
          (is_final ? payouts : pending).push_back(fmt::format("{} {}", block_num, deposit));
      }
    });
    return fmt::format("{}|{}", fmt::join(payouts, ","), fmt::join(pending, ","));
  }

  void wait_for_expected_tables() {
    const auto expected = get_expected_tables();
    const auto expected_payouts = expected.substr(0, expected.find('|'));
    std::string actual;
    wait_until([&] {
      std::this_thread::sleep_for(milliseconds{10});
      check_services();
      const auto output = watcher_.get_stdout();
      if (!output.ends_with('\n')) return false;
      actual = split_lines(output).back();
      // A wrong payout is permanent, so waiting longer cannot help.
      return actual == expected || !expected_payouts.starts_with(actual.substr(0, actual.find('|')));
    });
    if (actual != expected)
      throw operation_error{error_kind::internal, "payouts|pending is\n{}\nexpected\n{}", actual, expected};
  }

  crash_statistics collect_statistics() {
    const auto states = split_lines(watcher_.get_stdout());
    const auto payouts = split_text(split_text(states.back(), '|').front(), ',');
    std::set<std::string_view> rolled_back;
    for (const auto& state : states)
      for (const auto deposit : split_text(split_text(state, '|').back(), ','))
        if (!deposit.empty() && !std::ranges::contains(payouts, deposit)) rolled_back.insert(deposit);
    return {.payout_count = payouts.size(), .fault_count = fault_log_.size(), .rolled_back_count = rolled_back.size()};
  }

  random_engine random_;
  scenario scenario_;
  deposit_history history_;
  temporary_directory files_;
  redis_server redis_;
  bool is_redis_running_ = true;
  replay::replay_server node_;
  process watcher_;
  std::map<std::string, service> services_;
  std::vector<std::string> fault_log_;
};

error_or<crash_statistics> run_seed(std::uint64_t seed, const npm_project& project) {
  crash_run run{seed, project};
  auto result = try_invoke([&] { return run.run(); });
  if (!result) result.error().message += "\n" + run.describe_processes();
  return result;
}

}  // namespace

CAF_TEST(the example pays each deposit exactly once under random crashes) {
  const npm_project project;
  auto example = read_file(get_source_path("docs/examples/deposits.ts"));
  project.write_file("head.ts", example);
  constexpr std::string_view finality = "finality: 'head'";
  project.write_file("irreversible.ts",
                     example.replace(example.find(finality), finality.size(), "finality: 'irreversible'"));

  const char* const selected_seeds = std::getenv("WINDLASS_SEEDS");
  const auto seed_range = split_text(selected_seeds != nullptr ? selected_seeds : "1-6", '-');
  const auto last_seed = std::stoull(std::string{seed_range.back()});
  // A run mostly waits for leases to expire, so several run at once.
  constexpr std::size_t concurrency = 3;
  std::deque<std::pair<std::uint64_t, std::future<error_or<crash_statistics>>>> runs;
  std::size_t rolled_back_count = 0;
  for (auto next_seed = std::stoull(std::string{seed_range.front()}); next_seed <= last_seed || !runs.empty();) {
    for (; next_seed <= last_seed && runs.size() < concurrency; ++next_seed)
      runs.emplace_back(next_seed, std::async(std::launch::async, run_seed, next_seed, std::cref(project)));
    const auto seed = runs.front().first;
    const auto result = runs.front().second.get();
    runs.pop_front();
    CAF_CHECK_EQUAL(result ? "" : fmt::format("WINDLASS_SEEDS={}: {}", seed, result.error().message), "");
    if (!result) continue;
    CAF_MESSAGE(fmt::format("seed {}: {} payouts, {} deposits rolled back, {} kills", seed, result->payout_count,
                            result->rolled_back_count, result->fault_count));
    if (scenario{seed}.is_recorded) CAF_CHECK_EQUAL(result->payout_count, 7U);
    rolled_back_count += result->rolled_back_count;
  }
  if (selected_seeds == nullptr) CAF_CHECK_GREATER(rolled_back_count, 0U);
}

CAF_TEST(the example stops at a transfer that cannot be decoded) {
  const npm_project project;
  indexer_fixture fixture;
  fixture.blockchain.add_block({.transactions = {{.actions = {make_setabi_action("eosio.token"_n, ""),
                                                              {"eosio.token"_n, "transfer"_n, "data"}}}},
                                .accounts = {{"eosio.token"_n, ""}}});
  fixture.node.serve_branch(fixture.blockchain);
  CAF_REQUIRE_EQUAL(fixture.run_indexer().status, 0);
  const auto address = fmt::format("127.0.0.1:{}", find_free_port());
  const process server{
      {get_program_path("windlass"), "serve", "--config", fixture.write_config({{"api.listen", address}})}};
  const auto example_path = project.write_file("deposits.ts", read_file(get_source_path("docs/examples/deposits.ts")));
  // The second run proves that the first one did not move the cursor past the transfer.
  for (int run_index = 0; run_index < 2; ++run_index)
    CHECK_COMMAND_FAILED(run_process({"node", example_path, "ws://" + address, project.get_path("deposits.db"), "bob"}),
                         fixture.keys.chain_id_hex + ":a:2:");
}
