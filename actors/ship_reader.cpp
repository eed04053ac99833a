// Runs a `sources::websocket_source` on a thread of its own, for one epoch at a time.
#include "actors/context.hpp"
#include "actors/io_thread.hpp"
#include "actors/status_tree.hpp"
#include "runtime/monitoring/rate_meter.hpp"
#include "runtime/source/contract_check.hpp"
#include "runtime/source/websocket_source.hpp"

namespace windlass::actors {
namespace {

class reader_actor {
 public:
  reader_actor(msg::ship_reader::pointer self, msg::supervisor supervisor, context& shared)
      : self_{self}, supervisor_{std::move(supervisor)}, shared_{shared} {}
  ~reader_actor() { disconnect(); }

  msg::ship_reader::behavior_type make_behavior() {
    return {
        [this](msg::connect_to_node request) {
          disconnect();
          epoch_ = {
              .number = request.epoch,
              .source = std::make_shared<sources::websocket_source>(settings_.get_source_options(request.node_index))};
          return run_step(request.epoch, activity::connecting,
                          [this](sources::websocket_source& source) { return connect(source); });
        },
        [this](const msg::probe_position& request) {
          return run_step(request.epoch, activity::probing, [request](sources::websocket_source& source) {
            return source.probe_node(request.published_branch);
          });
        },
        [this](const msg::start_epoch& start) {
          if (!is_current(start.epoch)) return;
          epoch_->current_activity = activity::reading;
          socket_thread_.run([this, start, source = epoch_->source] { read_blocks(*source, start); },
                             [this, epoch = start.epoch](const error_or<>&) {
                               if (is_current(epoch)) epoch_->current_activity = activity::finished;
                             });
        },
        [this](msg::credit_granted credit) {
          if (is_current(credit.epoch)) epoch_->source->set_credit(credit.total);
        },
        [this](const msg::standby_found& report) {
          if (epoch_) epoch_->source->set_standby_progress(report.standby.progress);
        },
        [this](msg::tick_atom) { on_tick(); },
        [this](msg::abort_epoch) { disconnect(); },
        [](const msg::continuation& continuation) { continuation.callback(); },
        [this](msg::status_request) { return get_status(); },
    };
  }

 private:
  enum class activity : std::uint8_t { connecting, probing, reading, finished };

  struct epoch_state {
    msg::epoch_number number = 0;
    std::shared_ptr<sources::websocket_source> source;
    activity current_activity = activity::connecting;
    std::uint64_t metered_block_count = 0;
  };

  bool is_current(msg::epoch_number epoch) const { return epoch_ && epoch_->number == epoch; }
  model::reader_gauges get_gauges() const { return epoch_ ? epoch_->source->get_gauges() : model::reader_gauges{}; }

  /// Responds to the current request with the result of `job`.
  template <class Job, class Response = msg::step_result<std::invoke_result_t<Job, sources::websocket_source&>>>
  caf::typed_response_promise<Response> run_step(msg::epoch_number epoch, activity step, const Job& job) {
    auto promise = self_->make_response_promise<Response>();
    if (!is_current(epoch)) return promise.deliver(Response{make_abort_error()});
    epoch_->current_activity = step;
    socket_thread_.run([job, source = epoch_->source] { return job(*source); },
                       [promise](auto result) mutable { promise.deliver(Response{std::move(result)}); });
    return promise;
  }

  void disconnect() {
    if (!epoch_) return;
    epoch_->source->get_cancellation()->cancel();
    socket_thread_.post([source = epoch_->source] { source->close(); });
    epoch_.reset();
  }

  void on_tick() {
    const auto gauges = get_gauges();
    self_->send(supervisor_, gauges);
    if (!epoch_) return;
    if (epoch_->current_activity == activity::probing && socket_thread_.get_queued_job_count() == 0)
      socket_thread_.post([source = epoch_->source] { source->disconnect_if_blocking_node(); });
    block_rate_.add_count(gauges.blocks_read - epoch_->metered_block_count);
    epoch_->metered_block_count = gauges.blocks_read;
  }

  msg::status_tree get_status() {
    const auto gauges = get_gauges();
    const auto current = epoch_ ? epoch_->current_activity : activity::finished;
    const auto* const state = current == activity::connecting ? "connecting"
                              : current == activity::probing  ? "comparing"
                              : current == activity::finished ? "disconnected"
                              : gauges.node_credit == 0       ? "out-of-credit"
                                                              : "reading";
    return make_status(self_, {.state = state,
                               .is_hung = current != activity::reading && socket_thread_.is_hung(),
                               .credit = gauges.node_credit,
                               .in_flight_count = gauges.batches_in_flight,
                               .rate = block_rate_.get_rate_per_second(),
                               .rate_unit = "blocks"});
  }

  // `connect` and `read_blocks` run on the socket thread.

  model::node_info connect(sources::websocket_source& source) {
    // The check precedes the connection, because a socket that is not read during the check could block the node.
    if (settings_.should_fetch_abis() && !has_checked_contracts_) {
      has_checked_contracts_ = true;
      sources::report_unknown_contracts(
          settings_.publish,
          sources::chain_api{*settings_.chain.url, settings_.ship.timeout, source.get_cancellation()});
    }
    source.connect();
    return {.chain_id = source.get_chain_id(),
            .status = source.get_session().get_status(),
            .handshake = source.get_session().get_handshake()};
  }

  void read_blocks(sources::websocket_source& source, const msg::start_epoch& start) {
    const auto& plan = *start.index.plan;
    auto position = plan.start;
    position.has_abi_source = settings_.should_fetch_abis() || plan.first_commit.checkpoint.is_adopted ||
                              position.abis.get_current().size() + start.index.fetched_abis.size() > 0;
    std::uint64_t batch_count = 0;
    const auto send_batch = [&](model::batch batch) {
      if (batch.blocks.back().metadata.is_complete() && !has_checked_contracts_) {
        has_checked_contracts_ = true;
        sources::report_unknown_contracts(settings_.publish, batch);
      }
      ++batch_count;
      caf::anon_send(start.actors.pool,
                     msg::batch_read{start.epoch, std::make_shared<const model::batch>(std::move(batch))});
    };
    const auto result = try_invoke([&] {
      source.read_blocks(std::move(position), decoder::filter{settings_.publish}, shared_.abi_cache, send_batch);
    });
    // The spool file is needed only during a pause, so its error would wait behind batches that cannot be committed.
    if (has_error(result, error_kind::temporary_file))
      caf::anon_send(supervisor_, msg::epoch_failed{start.epoch, result.error()});
    caf::anon_send(start.actors.publisher, msg::input_ended{start.epoch, batch_count, result});
  }

  msg::ship_reader::pointer self_;
  const msg::supervisor supervisor_;
  context& shared_;
  const config::settings& settings_ = shared_.settings;
  std::optional<epoch_state> epoch_;
  monitoring::rate_meter block_rate_;
  bool has_checked_contracts_ = false;  // Used by the socket thread only.
  io_thread socket_thread_{self_, "ship-reader"};
};

}  // namespace

msg::ship_reader spawn_ship_reader(const msg::supervisor& supervisor, context& shared) {
  return register_actor("reader", spawn_actor<msg::ship_reader, reader_actor>(supervisor.home_system(), "reader",
                                                                              supervisor, std::ref(shared)));
}

}  // namespace windlass::actors
