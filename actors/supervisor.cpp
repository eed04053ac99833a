// Connects `pipeline::epoch_controller` to the other actors, restarts those that crash, and updates the status.
#include <unistd.h>

#include "actors/context.hpp"
#include "actors/status_tree.hpp"
#include "runtime/base/log.hpp"
#include "runtime/monitoring/status_tracker.hpp"
#include "runtime/pipeline/epoch_controller.hpp"

namespace windlass::actors {
namespace {

using controller = pipeline::epoch_controller;
constexpr log::channel supervisor_log{"supervisor"};

/// Every I/O call of a startup step has its own, shorter timeout. This one covers a step that never responds.
milliseconds get_startup_timeout(const config::settings& settings) {
  return std::chrono::minutes{30} + 2 * (settings.ship.timeout + settings.lease_ttl);
}

class supervisor_actor {
 public:
  supervisor_actor(msg::supervisor::pointer self, context& shared) : self_{self}, shared_{shared} {
    status_.report.decoder_count = settings_.decoder_count;
    for (std::size_t index = 0; index < children_.size(); ++index) spawn_child(index);
    dispatch(controller_.start_epoch());
    self_->send(self_, msg::tick_atom_v);
  }

  /// Stops the children, regardless of why the Supervisor exits.
  ~supervisor_actor() {
    for (const auto& child : children_) caf::anon_send_exit(child.handle, caf::exit_reason::user_shutdown);
  }

  msg::supervisor::behavior_type make_behavior() {
    self_->set_down_handler([this](const caf::down_msg& down) { restart_child(down.source); });
    self_->set_exit_handler([this](const caf::exit_msg&) {
      const operation_error error{error_kind::internal, "a peer sent an exit message to the supervisor"};
      dispatch(controller_.on_stop_requested(std::unexpected{error}));
    });
    return {
        [this](msg::election_update& update) { handle_election(update.epoch, std::move(update.result)); },
        [this](const msg::standby_found& report) {
          self_->send(actors_.reader, report);
          if (!report.has_lease) return;
          supervisor_log.warn("lease_handed_over", "no node is usable; handed the lease over to the standby {}",
                              report.standby.holder);
          status_.report.leader = report.standby.holder;
        },
        [this](const msg::commit_report& commit) {
          if (commit.epoch == controller_.get_epoch())
            status_.on_commit_completed(commit.checkpoint, commit.event_count, commit.block_count);
          dispatch(controller_.on_commit_completed(commit.epoch, commit.checkpoint));
        },
        [this](msg::range_completed) {
          log_range_completed();
          dispatch(controller_.on_stop_requested({}));
        },
        [this](msg::epoch_failed& failure) {
          dispatch(controller_.on_epoch_failed(failure.epoch, std::move(failure.error)));
        },
        [this](const msg::backpressure_report& report) {
          status_.on_backpressure_changed(report.state, report.backlog);
          send_heartbeat();
        },
        [this](msg::pool_report report) {
          status_.on_decoder_count_changed(report.decoder_count);
          status_.report.queued_batch_count = report.queued_batch_count;
        },
        [this](const model::reader_gauges& gauges) {
          if (gauges.is_caught_up && controller_.on_caught_up())
            supervisor_log.debug("backoff_reset", "caught up with the node; reset the backoff");
          if (gauges.node_head > 0) status_.report.observed_head = gauges.node_head;
          status_.report.node_credit = gauges.node_credit;
          status_.report.bytes_in_flight = gauges.bytes_in_flight;
        },
        [this](msg::report_atom) {
          status_.report.abi_cache = shared_.abi_cache.get_usage();
          return status_.get_report();
        },
        [this](msg::tick_atom) {
          if (controller_.get_phase() == model::phase::stopping) return;
          status_.show_progress();
          send_heartbeat();
          self_->send(actors_.reader, msg::tick_atom_v);
          self_->send(actors_.pool, msg::tick_atom_v);
          self_->delayed_send(self_, milliseconds{isatty(STDERR_FILENO) != 0 ? 200 : 500}, msg::tick_atom_v);
        },
        [this](msg::stop_atom) { dispatch(controller_.on_stop_requested(get_signal_result(settings_))); },
        [](const msg::continuation& continuation) { continuation.callback(); },
        [this](msg::host_heartbeat& heartbeat) { self_->delegate(actors_.pool, std::move(heartbeat)); },
        [this](msg::scale_request& request) { return self_->delegate(actors_.pool, std::move(request)); },
        [this](msg::status_request request) {
          const auto& report = status_.get_report();
          const auto own_status = make_status(self_, {.host = "indexer",
                                                      .state = report.state,
                                                      .rate = report.blocks_per_second,
                                                      .rate_unit = "blocks",
                                                      .last_error = report.error});
          // The local decoder host reports through the pool.
          return collect_status(self_, request, own_status, {children_.begin(), children_.begin() + host_index});
        },
    };
  }

  void execute(controller::connect_to_node step) {
    status_.report.node = settings_.ship.urls[step.node_index].get_origin();
    self_->send(local_host_, caf::join_atom_v, caf::actor_cast<caf::actor>(actors_.pool));
    request_step<model::node_info>(
        actors_.reader, msg::connect_to_node{step.epoch, step.node_index},
        [this, step](auto node) { dispatch(controller_.on_node_connected(step.epoch, std::move(node))); });
  }

  void execute(const controller::open_index& step) {
    const auto& node = step.node.status;
    supervisor_log.info("node_connected", "connected to {}: head {}, {}", status_.report.node, node.head.num,
                        node.describe_ranges());
    status_.report.observed_head = node.head.num;
    if (!settings_.job.empty() && settings_.range.stop_after > node.irreversible.num)
      supervisor_log.info("waiting_for_finality", "blocks after {} are published as they become irreversible",
                          node.irreversible.num);
    self_->send(actors_.publisher, msg::select_stream{step.node.chain_id});
    request_step<model::election_result>(
        actors_.checkpointer, msg::open_index{step.epoch, step.node.chain_id, {node.head.num, node.irreversible.num}},
        [this, epoch = step.epoch](auto result) { handle_election(epoch, std::move(result)); });
  }

  void execute(const controller::probe_position& step) {
    set_leader("this process");
    request_step<model::probe_result>(
        actors_.reader, msg::probe_position{step.epoch, step.published_branch},
        [this, epoch = step.epoch](auto node) { dispatch(controller_.on_position_probed(epoch, node)); });
  }

  void execute(const controller::recover_index& step) {
    request_step<model::recovered_index>(
        actors_.checkpointer, msg::recover_index{step.epoch, step.node},
        [this, epoch = step.epoch](auto index) { dispatch(controller_.on_index_recovered(epoch, std::move(index))); });
  }

  void execute(const controller::start_pipeline& step) {
    const auto& checkpoint = step.index.plan->first_commit.checkpoint;
    msg::start_epoch start{
        .epoch = step.epoch,
        .index = step.index,
        .decoding = {.chain_id = step.node.chain_id,
                     .handshake = step.node.handshake,
                     .policy = settings_.publish,
                     .fails_on_unknown_abi = settings_.abi_fallback_mode == config::abi_fallback::fail},
        .actors = actors_};
    start.decoding.policy.number_format = checkpoint.number_format;
    // The order is downstream first, so that each actor has started before its input arrives.
    self_->send(actors_.checkpointer, start);
    self_->send(actors_.publisher, start);
    self_->send(actors_.pool, start);
    self_->send(actors_.reader, start);
    status_.report.checkpoint = checkpoint;
    status_.report.error.reset();
  }

  void execute(controller::disconnect_from_node) { self_->send(actors_.reader, msg::abort_epoch{}); }

  void execute(controller::abort_epoch action) {
    const msg::abort_epoch abort{action.cause};
    self_->send(actors_.reader, abort);
    self_->send(actors_.pool, abort);
    self_->send(actors_.publisher, abort);
    self_->send(actors_.checkpointer, abort);
  }

  void execute(const controller::schedule_retry& retry) {
    const auto kind = retry.error.kind;
    supervisor_log.warn({"epoch_failed", get_error_code(kind)}, "{} ({}); retrying in {:g} s", retry.error.message,
                        get_error_code(kind), std::chrono::duration<double>{retry.delay}.count());
    auto& child = children_[crashed_child_index_.value_or(get_child_index(get_subsystem(kind)))];
    ++child.restart_count;
    child.last_error = kind;
    status_.report.error = kind;
    shared_.metrics.on_epoch_failed(kind);
    self_->delayed_send(self_, retry.delay, msg::continuation{[this, epoch = retry.epoch] {
                          dispatch(controller_.on_retry_timer(epoch));
                        }});
  }

  void execute(const controller::shut_down& shutdown) {
    if (!shutdown.result) status_.report.error = shutdown.result.error().kind;
    if (status_.report.checkpoint) status_.log_progress();
    log::show_status_line("");
    update_phase();
    shared_.result = shutdown.result;
    // The process's own shutdown deadline bounds this request.
    self_->request(actors_.checkpointer, caf::infinite, msg::close_index{shutdown.result})
        .then([this](msg::index_closed) { self_->quit(); }, [this](const caf::error&) { self_->quit(); });
  }

  void execute(controller::report_standby standby) {
    set_leader(std::move(standby.leader));
    status_.report.observed_head = standby.checkpoint ? standby.checkpoint->node_head : 0;
    status_.report.checkpoint = std::move(standby.checkpoint);
    status_.report.error.reset();
  }

 private:
  enum child_index : std::uint8_t { reader_index, pool_index, publisher_index, checkpointer_index, host_index };

  static std::size_t get_child_index(subsystem origin) {
    if (origin == subsystem::redis) return checkpointer_index;
    return origin == subsystem::decoding ? pool_index : reader_index;
  }

  void dispatch(controller::action_list actions) {
    execute_actions(*this, std::move(actions));
    update_phase();
  }

  template <class Result, class Actor, class Request, class Callback>
  void request_step(const Actor& actor, Request request, Callback on_success) {
    const auto fail_epoch = [this, epoch = request.epoch](operation_error error) {
      dispatch(controller_.on_epoch_failed(epoch, std::move(error)));
    };
    const auto timeout = get_startup_timeout(settings_);
    self_->request(actor, timeout, std::move(request))
        .then(
            [=](msg::step_result<Result>& step) {
              if (step.result)
                on_success(std::move(*step.result));
              else
                fail_epoch(std::move(step.result.error()));
            },
            [=](const caf::error& error) {
              // Any other error means that the actor has crashed, which `restart_child` handles.
              if (error == caf::sec::request_timeout)
                fail_epoch({error_kind::internal, "a startup step timed out after {} ms", timeout.count()});
            });
  }

  void handle_election(msg::epoch_number epoch, model::election_result result) {
    if (result.outcome == model::election_outcome::range_completed) log_range_completed();
    dispatch(controller_.on_election_result(epoch, std::move(result)));
  }

  static void log_range_completed() {
    supervisor_log.info("range_completed", "the last block of the range is committed");
  }

  void spawn_child(std::size_t index) {
    const msg::supervisor parent{self_};
    auto& handle = children_[index].handle;
    switch (static_cast<child_index>(index)) {
      case reader_index: handle = actors_.reader = spawn_ship_reader(parent, shared_); break;
      case pool_index: handle = actors_.pool = spawn_decoder_pool(parent, shared_); break;
      case publisher_index: handle = actors_.publisher = spawn_publisher(parent, shared_); break;
      case checkpointer_index: handle = actors_.checkpointer = spawn_checkpointer(parent, shared_); break;
      case host_index:
        handle = local_host_ =
            spawn_decoder_host(self_->system(), shared_.abi_cache, "indexer", shared_.local_decoder_count);
        break;
    }
    self_->monitor(handle);
  }

  void restart_child(const caf::actor_addr& address) {
    for (std::size_t index = 0; index < children_.size(); ++index) {
      if (children_[index].handle != address) continue;
      if (controller_.get_phase() == model::phase::stopping) return self_->quit();
      spawn_child(index);
      crashed_child_index_ = index;
      dispatch(controller_.on_epoch_failed(controller_.get_epoch(),
                                           {error_kind::internal, "the {} actor crashed", children_[index].name}));
      crashed_child_index_.reset();
    }
  }

  void set_leader(std::string leader) {
    status_.report.leader = std::move(leader);
    status_.report.chain_id = to_hex(controller_.get_chain_id().value());
    log::set_chain_id(status_.report.chain_id);
  }

  void update_phase() {
    if (status_.get_phase() == controller_.get_phase()) return;
    status_.set_phase(controller_.get_phase());
    send_heartbeat();
  }

  void send_heartbeat() const {
    const auto& report = status_.report;
    self_->send(actors_.checkpointer, model::heartbeat{.status = {.state = report.state,
                                                                  .observed_head = report.observed_head,
                                                                  .error = report.error,
                                                                  .backpressure = report.backpressure},
                                                       .has_no_usable_node = controller_.has_no_usable_node()});
  }

  msg::supervisor::pointer self_;
  context& shared_;
  const config::settings& settings_ = shared_.settings;
  controller controller_{{.reconnect = settings_.reconnect,
                          .node_count = settings_.ship.urls.size(),
                          .chain_id = settings_.chain.id,
                          .stop_after = settings_.range.stop_after}};
  monitoring::status_tracker status_{{.environment = settings_.chain.environment_id,
                                      .thresholds = settings_.backpressure,
                                      .is_trim_enabled = settings_.trim.enabled,
                                      .last_block = settings_.range.stop_after,
                                      .progress_seconds = settings_.logger.progress_seconds}};
  msg::pipeline_actors actors_;
  msg::decoder_host local_host_;
  std::array<child_actor, 5> children_{{{"reader"}, {"pool"}, {"publisher"}, {"checkpointer"}, {"indexer"}}};
  std::optional<std::size_t> crashed_child_index_;
};

}  // namespace

msg::supervisor spawn_supervisor(caf::actor_system& system, context& shared) {
  return register_actor("supervisor",
                        spawn_actor<msg::supervisor, supervisor_actor>(system, "supervisor", std::ref(shared)));
}

}  // namespace windlass::actors
