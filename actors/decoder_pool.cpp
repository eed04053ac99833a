// Connects `pipeline::decode_coordinator` to the decoder hosts, and resolves ABIs for it.
#include "actors/context.hpp"
#include "actors/io_thread.hpp"
#include "actors/status_tree.hpp"
#include "runtime/base/log.hpp"
#include "runtime/monitoring/rate_meter.hpp"
#include "runtime/pipeline/decode_coordinator.hpp"
#include "runtime/source/abi_resolver.hpp"

namespace windlass::actors {
namespace {

using coordinator = pipeline::decode_coordinator;
constexpr log::channel pool_log{"pool"};

class pool_actor {
 public:
  pool_actor(msg::decoder_pool::pointer self, msg::supervisor supervisor, context& shared)
      : self_{self}, supervisor_{std::move(supervisor)}, shared_{shared} {}
  ~pool_actor() { cancellation_->cancel(); }

  msg::decoder_pool::behavior_type make_behavior() {
    self_->set_down_handler([this](const caf::down_msg& down) {
      dispatch(coordinator_.on_host_disconnected(find_host(down.source), steady::now()));
    });
    return {
        [this](const msg::start_epoch& start) {
          publisher_ = start.actors.publisher;
          create_abi_resolver(*start.index.plan);
          coordinator_.on_epoch_started(start.epoch, start.index, start.decoding);
        },
        [this](msg::batch_read& read) {
          dispatch(coordinator_.on_batch_read(read.epoch, std::move(read.batch), steady::now()));
        },
        [this](msg::decode_response& response) {
          dispatch(
              coordinator_.on_job_finished(response.epoch, find_sender(), std::move(response.result), steady::now()));
        },
        [this](msg::credit_granted credit) {
          dispatch(coordinator_.on_credit(credit.epoch, credit.total, steady::now()));
        },
        [this](msg::tick_atom) { dispatch(coordinator_.on_tick(steady::now())); },
        [this](msg::abort_epoch) {
          cancellation_->cancel();
          coordinator_.on_epoch_aborted();
        },
        [](const msg::continuation& continuation) { continuation.callback(); },
        [this](const msg::host_heartbeat& heartbeat) {
          const bool is_local = self_->current_sender()->node() == self_->node();
          auto host = find_sender();
          if (host == unknown_host) host = add_sender(heartbeat, is_local);
          dispatch(coordinator_.on_host_heartbeat(host, heartbeat.decoder_count, is_local, steady::now()));
        },
        [this](msg::scale_request& request) -> caf::result<msg::scale_response> {
          std::string host_names;
          for (const auto& [id, host] : hosts_) {
            if (request.host.empty() ? host.handle.node() == self_->node() : host.name == request.host)
              return self_->delegate(host.handle, std::move(request));
            host_names += ' ' + host.name;
          }
          return msg::scale_response{
              .message = fmt::format("the pool has no member {}. Its members are:{}", request.host, host_names)};
        },
        [this](msg::status_request request) {
          std::vector<child_actor> children;
          children.reserve(hosts_.size());
          for (const auto& [id, host] : hosts_) children.push_back({.name = host.name, .handle = host.handle});
          return collect_status(self_, request, get_status(), std::move(children));
        },
    };
  }

  void execute(coordinator::send_job action) {
    self_->send(hosts_.at(action.host).handle, msg::decode_request{coordinator_.get_epoch(), std::move(action.job)});
  }

  void execute(const coordinator::resolve_abis& request) {
    fetch_thread_.run(
        [request, resolver = abi_resolver_] { return resolver->resolve_abis(request.missing_abis, request.block_num); },
        [this, epoch = coordinator_.get_epoch()](const error_or<model::resolved_abis>& result) {
          dispatch(coordinator_.on_abis_resolved(epoch, result, steady::now()));
        });
  }

  void execute(coordinator::publish_batch action) {
    batch_rate_.add_count(1);
    self_->send(publisher_, msg::batch_decoded{coordinator_.get_epoch(), std::move(action.batch)});
  }

  void execute(const coordinator::end_input& end) {
    self_->send(publisher_, msg::input_ended{coordinator_.get_epoch(), end.seq, std::unexpected{end.error}});
  }

  void execute(coordinator::evict_host eviction) {
    using enum coordinator::eviction_cause;
    const auto host = std::move(hosts_.extract(eviction.host).mapped());
    const auto* const cause = eviction.cause == disconnected ? "disconnected"
                              : eviction.cause == timed_out  ? "timed-out"
                                                             : "invalid-result";
    pool_log.warn({"host_evicted", cause}, "evicted {} ({}); reassigning its {} batches", host.name, cause,
                  eviction.reassigned_batch_count);
    self_->demonitor(host.handle.address());
    if (eviction.reassigned_batch_count > 0) last_error_ = error_kind::decoders_lost;
  }

  void execute(coordinator::report_pool_size size) {
    self_->send(supervisor_, msg::pool_report{size.decoder_count, size.queued_batch_count});
  }

 private:
  static constexpr coordinator::host_id unknown_host = 0;

  struct host_record {
    msg::decoder_host handle;
    std::string name;
  };

  void dispatch(coordinator::action_list actions) { execute_actions(*this, std::move(actions)); }

  coordinator::host_id find_host(const caf::actor_addr& address) const {
    const auto found = std::ranges::find_if(hosts_, [&](const auto& host) { return host.second.handle == address; });
    return found == hosts_.end() ? unknown_host : found->first;
  }
  coordinator::host_id find_sender() const {
    return find_host(caf::actor_cast<caf::actor_addr>(self_->current_sender()));
  }

  coordinator::host_id add_sender(const msg::host_heartbeat& heartbeat, bool is_local) {
    const auto handle = caf::actor_cast<msg::decoder_host>(self_->current_sender());
    self_->monitor(handle);
    ++last_host_id_;
    hosts_[last_host_id_] = {.handle = handle, .name = heartbeat.name};
    if (!is_local) pool_log.info("host_joined", "{} joined with {} decoders", heartbeat.name, heartbeat.decoder_count);
    return last_host_id_;
  }

  void create_abi_resolver(const model::recovery_plan& plan) {
    cancellation_->cancel();
    cancellation_ = std::make_shared<cancellation_event>();
    const auto& checkpoint = plan.first_commit.checkpoint;
    sources::abi_sources sources{.redis = settings_.redis,
                                 .keys = {settings_.redis.key_prefix, checkpoint.chain_id},
                                 .uses_parser2_abis = checkpoint.is_adopted,
                                 .first_block = checkpoint.first_block > 0
                                                    ? checkpoint.first_block
                                                    : plan.start.published_branch.get_next_block_num(),
                                 .last_block = settings_.range.stop_after.value_or(UINT32_MAX),
                                 .retry = settings_.reconnect,
                                 .missing_hash = last_missing_hash_,
                                 .cancellation = cancellation_};
    if (settings_.should_fetch_abis()) sources.api.emplace(*settings_.chain.url, settings_.ship.timeout, cancellation_);
    abi_resolver_ = std::make_shared<sources::abi_resolver>(std::move(sources), shared_.abi_cache);
  }

  msg::status_tree get_status() {
    const auto* const state = coordinator_.get_decoder_count() == 0         ? "waiting-for-decoders"
                              : coordinator_.is_resolving_abis()            ? "fetching-abis"
                              : coordinator_.get_pending_batch_count() == 0 ? "idle"
                                                                            : "dispatching";
    return make_status(self_, {.state = state,
                               .is_hung = fetch_thread_.is_hung(),
                               .in_flight_count = coordinator_.get_pending_batch_count(),
                               .rate = batch_rate_.get_rate_per_second(),
                               .rate_unit = "batches",
                               .last_error = last_error_});
  }

  msg::decoder_pool::pointer self_;
  const msg::supervisor supervisor_;
  context& shared_;
  const config::settings& settings_ = shared_.settings;
  coordinator coordinator_{shared_.abi_cache, settings_.should_fetch_abis()};
  msg::publisher publisher_;
  std::map<coordinator::host_id, host_record> hosts_;
  coordinator::host_id last_host_id_ = unknown_host;
  monitoring::rate_meter batch_rate_;
  std::optional<error_kind> last_error_;

  cancellation_ptr cancellation_ = std::make_shared<cancellation_event>();
  std::shared_ptr<digest> last_missing_hash_ = std::make_shared<digest>();  // Used by the fetch thread only.
  std::shared_ptr<sources::abi_resolver> abi_resolver_;
  io_thread fetch_thread_{self_, "abi-fetch"};
};

}  // namespace

msg::decoder_pool spawn_decoder_pool(const msg::supervisor& supervisor, context& shared) {
  return register_actor("pool", spawn_actor<msg::decoder_pool, pool_actor>(supervisor.home_system(), "pool", supervisor,
                                                                           std::ref(shared)));
}

}  // namespace windlass::actors
