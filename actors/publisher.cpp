// Connects `pipeline::commit_scheduler` to the other actors, and polls the stream for it.
#include "actors/context.hpp"
#include "actors/io_thread.hpp"
#include "actors/status_tree.hpp"
#include "runtime/compat/parser2/published_events.hpp"
#include "runtime/monitoring/event_log.hpp"
#include "runtime/monitoring/rate_meter.hpp"
#include "runtime/pipeline/commit_scheduler.hpp"
#include "runtime/redis/backlog.hpp"
#include "runtime/redis/checkpoint.hpp"

namespace windlass::actors {
namespace {

using scheduler = pipeline::commit_scheduler;

/// Has a connection of its own, since inside an open MULTI its commands would only be queued.
struct backlog_session {
  model::backlog poll_backlog(const model::redis_options& options, scheduler::poll_backlog request) {
    const auto result = try_invoke([&] {
      if (!connection) connection.emplace(options, cancellation);
      auto backlog = monitor.poll_backlog(
          *connection,
          {.trim = request.trim, .measure_bytes = request.measure_bytes, .keep_event_count = request.keep_event_count});
      redis::check_eviction_policy(backlog.eviction_policy);
      return backlog;
    });
    if (!result) connection.reset();
    throw_if_error(result);
    return *result;
  }

  redis::backlog_monitor monitor;
  cancellation_ptr cancellation = std::make_shared<cancellation_event>();
  std::optional<redis::connection> connection;
};

class publisher_actor {
 public:
  publisher_actor(msg::publisher::pointer self, msg::supervisor supervisor, context& shared)
      : self_{self}, supervisor_{std::move(supervisor)}, shared_{shared} {
    schedule_tick();
  }
  ~publisher_actor() { cancel_polling(); }

  msg::publisher::behavior_type make_behavior() {
    return {
        [this](const msg::select_stream& stream) {
          cancel_polling();
          const redis::key_set keys{settings_.redis.key_prefix, stream.chain_id, settings_.job};
          session_ = std::make_shared<backlog_session>(redis::backlog_monitor{keys});
          scheduler_.on_stream_selected();
        },
        [this](const msg::start_epoch& start) {
          actors_ = start.actors;
          already_published_ = start.index.plan->published_event_ids;
          dispatch(scheduler_.on_epoch_started(start.epoch, start.index));
        },
        [this](msg::batch_decoded& decoded) {
          if (decoded.epoch == scheduler_.get_epoch())
            parser2::remove_published_events(decoded.batch, already_published_);
          dispatch(scheduler_.on_batch_decoded(decoded.epoch, std::move(decoded.batch), get_unix_time_ms()));
        },
        [this](const msg::commit_completed& completed) {
          dispatch(scheduler_.on_commit_completed(completed.epoch, completed.commit, get_unix_time_ms()));
        },
        [this](const msg::input_ended& end) {
          dispatch(scheduler_.on_input_ended(end.epoch, end.seq, end.result, get_unix_time_ms()));
        },
        [this](msg::tick_atom) {
          dispatch(scheduler_.on_tick(steady::now()));
          schedule_tick();
        },
        [this](msg::abort_epoch abort) { dispatch(scheduler_.on_epoch_aborted(abort.cause, steady::now())); },
        [](const msg::continuation& continuation) { continuation.callback(); },
        [this](msg::status_request) {
          return make_status(self_, {.state = scheduler_.get_epoch() == 0 ? "idle"
                                              : scheduler_.is_paused()    ? "paused"
                                                                          : "publishing",
                                     .is_hung = poll_thread_.is_hung(),
                                     .credit = scheduler_.get_event_credit(),
                                     .in_flight_count = scheduler_.get_queued_batch_count(),
                                     .rate = event_rate_.get_rate_per_second(),
                                     .rate_unit = "events"});
        },
    };
  }

  void execute(scheduler::send_commit action) {
    self_->send(actors_.checkpointer, msg::commit_request{scheduler_.get_epoch(), std::move(action.commit)});
  }

  void execute(const scheduler::report_commit& action) {
    const auto& commit = *action.commit;
    const msg::credit_granted credit{scheduler_.get_epoch(), commit.released_credit};
    self_->send(actors_.reader, credit);
    self_->send(actors_.pool, credit);
    event_rate_.add_count(commit.event_count);
    const auto threshold = settings_.logger.live_threshold_blocks;
    if (threshold && commit.checkpoint.node_head <= std::uint64_t{commit.checkpoint.get_block_num()} + *threshold)
      monitoring::log_events(commit);
    self_->send(supervisor_,
                msg::commit_report{credit.epoch, commit.checkpoint, commit.event_count, commit.block_count});
  }

  void execute(scheduler::poll_backlog request) {
    poll_thread_.run([this, request, session = session_] { return session->poll_backlog(settings_.redis, request); },
                     [this, epoch = scheduler_.get_epoch()](const error_or<model::backlog>& backlog) {
                       if (backlog)
                         shared_.metrics.on_stream_trimmed(backlog->trimmed_entry_count);
                       else
                         self_->send(supervisor_, msg::epoch_failed{epoch, backlog.error()});
                       dispatch(scheduler_.on_backlog_polled(epoch, to_optional(backlog), get_unix_time_ms()));
                     });
  }

  void execute(scheduler::schedule_poll poll) {
    self_->delayed_send(self_, poll.delay,
                        msg::continuation{[this] { dispatch(scheduler_.on_poll_timer(steady::now())); }});
  }

  void execute(scheduler::report_backpressure report) {
    self_->send(supervisor_, msg::backpressure_report{std::move(report.backlog), report.state});
  }

  void execute(const scheduler::end_epoch& end) {
    if (end.result)
      self_->send(supervisor_, msg::range_completed{});
    else
      self_->send(supervisor_, msg::epoch_failed{scheduler_.get_epoch(), end.result.error()});
  }

 private:
  void dispatch(scheduler::action_list actions) { execute_actions(*this, std::move(actions)); }
  void schedule_tick() const {
    self_->delayed_send(self_, std::min(settings_.trim.interval, milliseconds{1000}), msg::tick_atom_v);
  }
  void cancel_polling() const {
    if (session_) session_->cancellation->cancel();
  }

  msg::publisher::pointer self_;
  const msg::supervisor supervisor_;
  context& shared_;
  const config::settings& settings_ = shared_.settings;
  scheduler scheduler_{{.backpressure = settings_.backpressure,
                        .is_trim_enabled = settings_.trim.enabled,
                        .trim_interval = settings_.trim.interval},
                       steady::now()};
  msg::pipeline_actors actors_;
  std::set<std::string> already_published_;
  monitoring::rate_meter event_rate_;
  std::shared_ptr<backlog_session> session_;
  io_thread poll_thread_{self_, "backlog"};
};

}  // namespace

msg::publisher spawn_publisher(const msg::supervisor& supervisor, context& shared) {
  return register_actor("publisher", spawn_actor<msg::publisher, publisher_actor>(supervisor.home_system(), "publisher",
                                                                                  supervisor, std::ref(shared)));
}

}  // namespace windlass::actors
