#define CAF_SUITE decode_coordinator
#include "runtime/pipeline/decode_coordinator.hpp"

#include "tests/unit/pipeline/scenario.hpp"

using namespace windlass;
using namespace windlass::test;
using coordinator = pipeline::decode_coordinator;

namespace {

struct coordinator_fixture : action_recorder {
  coordinator_fixture() {
    start_epoch(1);
    add_host(1);
    trace.clear();
  }

  static std::string describe_action(const coordinator::send_job& action) {
    const auto& job = action.job;
    auto text = fmt::format("job {} to {}", job.batch->seq, action.host);
    if (job.settings) text += " +settings";
    for (const auto& edit : job.observed.edits) text += " +observed " + to_string(edit.account);
    for (const auto& edit : job.fetched.edits) text += " +fetched " + to_string(edit.account);
    if (!job.abis.empty()) text += " +bytes";
    return text;
  }
  static std::string describe_action(const coordinator::resolve_abis& request) {
    std::string text = "resolve";
    for (const auto account : request.missing_abis.accounts) text += ' ' + to_string(account);
    return text;
  }
  static std::string describe_action(const coordinator::publish_batch& action) {
    return fmt::format("publish {}", action.batch.seq);
  }
  static std::string describe_action(const coordinator::end_input& end) {
    return fmt::format("end at {} {}", end.seq, get_error_code(end.error.kind));
  }
  static std::string describe_action(const coordinator::evict_host& eviction) {
    const std::array causes{"disconnected", "timed out", "invalid"};
    return fmt::format("evict {} {}", eviction.host, causes.at(std::to_underlying(eviction.cause)));
  }
  static std::string describe_action(const coordinator::report_pool_size&) { return ""; }

  void start_epoch(model::epoch_number epoch) {
    state_machine.on_epoch_started(epoch, {.plan = std::make_shared<model::recovery_plan>()}, {});
  }
  void add_host(coordinator::host_id host, bool is_local = false) {
    record_actions(state_machine.on_host_heartbeat(host, 1, is_local, {}));
  }
  void add_batch(std::uint32_t seq) {
    const model::batch batch{.seq = seq, .blocks = {{.metadata = make_block(seq + 1)}}, .abis = catalog};
    record_actions(state_machine.on_batch_read(state_machine.get_epoch(), std::make_shared<model::batch>(batch), {}));
  }
  void finish_job(std::uint32_t seq, coordinator::host_id host = 1, std::vector<name> missing_accounts = {}) {
    record_actions(state_machine.on_job_finished(1, host,
                                                 {.seq = seq,
                                                  .events = make_decoded_batch(seq, {make_block(seq + 1)}).encoded,
                                                  .missing_abis = {.accounts = std::move(missing_accounts)}},
                                                 {}));
  }
  void set_abi(name account) {
    catalog = catalog.copy_with_edits(
        std::vector{model::catalog_edit{account, {{.hash = abi_cache.add_abi("bytes")->hash}}}});
  }

  abi::abi_cache abi_cache;
  model::abi_catalog catalog;
  coordinator state_machine{abi_cache, true};
};

}  // namespace

CAF_TEST(batches are assigned to hosts) {
  check_scenarios<coordinator_fixture>({
      {"a decoder has two batches at a time",
       [](coordinator_fixture& fixture) {
         for (std::uint32_t seq = 0; seq < 3; ++seq) fixture.add_batch(seq);
         fixture.finish_job(1);
       },
       "job 0 to 1 +settings, job 1 to 1, publish 1, job 2 to 1"},
      {"the late result of an evicted host is dropped",
       [](coordinator_fixture& fixture) {
         fixture.add_batch(0);
         fixture.add_host(2);
         fixture.record_actions(fixture.state_machine.on_host_disconnected(1, {}));
         fixture.finish_job(0, 1);
         fixture.finish_job(0, 2);
       },
       "job 0 to 1 +settings, evict 1 disconnected, job 0 to 2 +settings, publish 0"},
      {"a host times out",
       [](coordinator_fixture& fixture) {
         fixture.add_batch(0);
         fixture.record_actions(
             fixture.state_machine.on_tick(steady::time_point{pipeline::dispatcher::progress_timeout}));
         fixture.append("1 ms");
         fixture.record_actions(fixture.state_machine.on_tick(
             steady::time_point{pipeline::dispatcher::progress_timeout + milliseconds{1}}));
       },
       "job 0 to 1 +settings, 1 ms, evict 1 timed out"},
      {"a result does not match its batch",
       [](coordinator_fixture& fixture) {
         fixture.add_batch(0);
         fixture.record_actions(
             fixture.state_machine.on_job_finished(1, 1, {.events = std::make_shared<model::encoded_events>()}, {}));
       },
       "job 0 to 1 +settings, evict 1 invalid"},
      {"a batch fails after too many of its hosts disconnect",
       [](coordinator_fixture& fixture) {
         fixture.add_batch(0);
         for (coordinator::host_id host = 1; host <= limits::batch_attempts; ++host) {
           fixture.add_host(host);
           fixture.trace.clear();
           fixture.record_actions(fixture.state_machine.on_host_disconnected(host, {}));
         }
       },
       "evict 5 disconnected, end at 0 decoders-lost"},
      {"a new epoch sends the settings again, and drops earlier results",
       [](coordinator_fixture& fixture) {
         fixture.add_batch(0);
         fixture.state_machine.on_epoch_aborted();
         fixture.start_epoch(2);
         fixture.add_batch(0);
         fixture.finish_job(0);
       },
       "job 0 to 1 +settings, job 0 to 1 +settings"},
  });
}

CAF_TEST(a host receives the ABIs that it needs) {
  check_scenarios<coordinator_fixture>({
      {"a remote host receives catalog changes, with the bytes after its first job",
       [](coordinator_fixture& fixture) {
         fixture.set_abi("alpha"_n);
         fixture.add_batch(0);
         fixture.set_abi("beta"_n);
         fixture.add_batch(1);
       },
       "job 0 to 1 +settings +observed alpha, job 1 to 1 +observed beta +bytes"},
      {"a local host receives no catalog changes",
       [](coordinator_fixture& fixture) {
         fixture.add_host(1, true);
         fixture.set_abi("alpha"_n);
         fixture.add_batch(0);
       },
       "job 0 to 1 +settings"},
      {"an account that two batches need is fetched once",
       [](coordinator_fixture& fixture) {
         fixture.add_batch(0);
         fixture.add_batch(1);
         fixture.trace.clear();
         fixture.finish_job(0, 1, {"alpha"_n});
         fixture.finish_job(1, 1, {"alpha"_n, "beta"_n});
         const model::resolved_abis abis{.fetched = {.accounts = {{"alpha"_n, {{.guessed_through_block = 9}}}}}};
         fixture.record_actions(fixture.state_machine.on_abis_resolved(1, abis, {}));
       },
       "resolve alpha, resolve beta, job 0 to 1 +fetched alpha"},
      {"a failed fetch ends the input at its batch",
       [](coordinator_fixture& fixture) {
         fixture.add_batch(0);
         fixture.add_batch(1);
         fixture.trace.clear();
         fixture.finish_job(1, 1, {"alpha"_n});
         fixture.record_actions(fixture.state_machine.on_abis_resolved(1, make_failure(error_kind::chain_api), {}));
         fixture.finish_job(0);
       },
       "resolve alpha, end at 1 chain-api, publish 0"},
  });
}
