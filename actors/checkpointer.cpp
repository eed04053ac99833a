// Connects `pipeline::leader_election` to Redis, and writes the commits.
#include "actors/context.hpp"
#include "actors/io_thread.hpp"
#include "actors/status_tree.hpp"
#include "actors/writer_session.hpp"
#include "runtime/monitoring/rate_meter.hpp"
#include "runtime/pipeline/leader_election.hpp"
#include "runtime/redis/journal.hpp"
#include "runtime/redis/leader_status.hpp"

namespace windlass::actors {
namespace {

using election = pipeline::leader_election;
constexpr milliseconds lease_release_timeout{500};

class checkpointer_actor {
 public:
  checkpointer_actor(msg::checkpointer::pointer self, msg::supervisor supervisor, context& shared)
      : self_{self}, supervisor_{std::move(supervisor)}, shared_{shared} {
    self_->send(self_, msg::tick_atom_v);
  }
  ~checkpointer_actor() {
    if (epoch_) epoch_->session->get_cancellation().cancel();
    renewal_cancellation_->cancel();
  }

  msg::checkpointer::behavior_type make_behavior() {
    return {
        [this](const msg::open_index& request) {
          abort_epoch();
          epoch_ = {.session = std::make_shared<writer_session>(settings_, make_lease(request.chain_id), request.node,
                                                                groups_),
                    .open_promise = self_->make_response_promise<msg::step_result<model::election_result>>()};
          dispatch(election_.on_open_requested(request.epoch, request.chain_id));
          return epoch_->open_promise;
        },
        [this](const msg::recover_index& request) {
          auto promise = self_->make_response_promise<msg::step_result<model::recovered_index>>();
          if (request.epoch != election_.get_epoch())
            return promise.deliver(msg::step_result<model::recovered_index>{make_abort_error()});
          epoch_->recover_promise = promise;
          dispatch(election_.on_recovery_requested(request.epoch, request.node, get_unix_time_ms(),
                                                   generate_random_token()));
          return promise;
        },
        [this](const msg::start_epoch& start) { publisher_ = start.actors.publisher; },
        [this](const msg::commit_request& request) {
          commit_rate_.add_count(1);
          if (request.epoch == election_.get_epoch()) write_commit(request);
        },
        [this](model::heartbeat& heartbeat) { dispatch(election_.on_heartbeat(std::move(heartbeat))); },
        [this](msg::tick_atom) {
          dispatch(election_.on_renewal_timer());
          self_->delayed_send(self_, std::min(settings_.lease_ttl / 4, milliseconds{1000}), msg::tick_atom_v);
        },
        [this](msg::abort_epoch) { abort_epoch(); },
        [this](const msg::close_index& request) {
          abort_epoch();
          renewal_cancellation_->cancel();
          auto promise = self_->make_response_promise<msg::index_closed>();
          // An error is ignored, because the lease expires by itself.
          commit_thread_.run([this, release = election_.on_shutdown(request.result)] { release_lease(release); },
                             [promise](const error_or<>&) mutable { promise.deliver(msg::index_closed{}); });
          return promise;
        },
        [](const msg::continuation& continuation) { continuation.callback(); },
        [this](msg::status_request) { return get_status(); },
    };
  }

  void execute(const election::open_index& action) {
    run_in_session([action](writer_session& session) { return session.open_index(action.identity); },
                   &election::on_index_read);
  }
  void execute(election::check_leader_filter) {
    run_in_session(&writer_session::check_leader_filter, &election::on_filter_checked);
  }
  void execute(election::acquire_lease) {
    commit_thread_.run(bind_to_session(&writer_session::acquire_lease),
                       [this, epoch = election_.get_epoch()](const error_or<model::lease_attempt>& attempt) {
                         dispatch(election_.on_lease_attempt(epoch, to_optional(attempt)));
                         if (!attempt) fail_epoch(epoch, attempt.error());
                       });
  }
  void execute(election::read_index) { run_in_session(&writer_session::read_index, &election::on_index_read); }
  void execute(const election::poll_as_standby& action) {
    run_in_session([action](writer_session& session) { return session.poll_as_standby(action.note); },
                   &election::on_standby_polled);
  }
  void execute(const election::preempt_leader& action) {
    post_to_session([action](writer_session& session) { session.preempt_leader(action.note); });
  }
  void execute(election::apply_plan action) {
    commit_thread_.run(
        bind_to_session([plan = std::move(action.plan)](writer_session& session) { return session.apply_plan(plan); }),
        [this, epoch = election_.get_epoch()](error_or<model::recovered_index> index) {
          if (epoch == election_.get_epoch()) respond(epoch_->recover_promise, std::move(index));
        });
  }

  void execute(const election::renew_lease& action) {
    run_renewal_step(action.lease, &redis::lease::renew, &election::on_lease_renewed);
  }
  void execute(const election::reacquire_lease& action) {
    run_renewal_step(action.lease, &redis::lease::reacquire, &election::on_lease_reacquired);
  }
  void execute(const election::publish_status& action) {
    const auto publish = [this, status = action.status](const redis::lease& lease, redis::connection& redis) {
      redis::write_status(redis, lease.keys, status);
      groups_.refresh_groups(redis, lease.keys);
      return redis::read_standby(redis, lease.keys);
    };
    run_renewal_step(action.lease, publish, &election::on_status_published);
  }
  void execute(const election::hand_over_lease& action) {
    const auto& standby = action.standby;
    run_renewal_step(
        action.lease,
        [standby](const redis::lease& lease, redis::connection& redis) {
          return lease.hand_over(redis, standby.holder);
        },
        [standby](election& machine, bool has_lease) { return machine.on_handover_finished(standby, has_lease); });
  }

  void execute(election::schedule_poll poll) {
    self_->delayed_send(self_, poll.delay, msg::continuation{[this, epoch = election_.get_epoch()] {
                          dispatch(election_.on_poll_timer(epoch));
                        }});
  }
  void execute(election::report_election report) {
    if (!respond(epoch_->open_promise, error_or<model::election_result>{report.result}))
      self_->send(supervisor_, msg::election_update{election_.get_epoch(), std::move(report.result)});
  }
  void execute(election::report_lease_lost report) {
    self_->send(supervisor_,
                msg::epoch_failed{report.epoch, {error_kind::lease_lost, "another process has acquired the lease"}});
  }
  void execute(election::report_standby_found report) {
    self_->send(supervisor_, msg::standby_found{std::move(report.standby), report.has_lease});
  }

 private:
  template <class T>
  using step_promise = caf::typed_response_promise<msg::step_result<T>>;

  struct epoch_state {
    std::shared_ptr<writer_session> session;
    step_promise<model::election_result> open_promise;
    step_promise<model::recovered_index> recover_promise;
  };

  void dispatch(election::action_list actions) { execute_actions(*this, std::move(actions)); }

  /// Returns false if `promise` has already been delivered.
  template <class T>
  static bool respond(step_promise<T>& promise, std::type_identity_t<error_or<T>> result) {
    if (!promise.pending()) return false;
    promise.deliver(msg::step_result<T>{std::move(result)});
    promise = {};
    return true;
  }

  void fail_epoch(msg::epoch_number epoch, const operation_error& error) {
    if (epoch == election_.get_epoch() && !respond(epoch_->open_promise, std::unexpected{error}))
      self_->send(supervisor_, msg::epoch_failed{epoch, error});
  }

  void abort_epoch() {
    election_.on_epoch_aborted();
    if (!epoch_) return;
    respond(epoch_->open_promise, make_abort_error());
    respond(epoch_->recover_promise, make_abort_error());
    epoch_->session->get_cancellation().cancel();
    commit_thread_.post([session = epoch_->session] { session->close(); });
    epoch_.reset();
  }

  /// The first error cancels the session, so that the jobs queued after it fail without any I/O.
  template <class Job>
  std::function<std::invoke_result_t<Job, writer_session&>()> bind_to_session(Job job) const {
    return [job = std::move(job), session = epoch_->session] {
      session->get_cancellation().throw_if_cancelled();
      try {
        return std::invoke(job, *session);
      } catch (...) {
        session->get_cancellation().cancel();
        throw;
      }
    };
  }

  /// Passes the result of `job` to `handler`, a member function of the state machine.
  template <class Job, class Handler>
  void run_in_session(Job job, Handler handler) {
    using result_type = std::invoke_result_t<Job, writer_session&>;
    commit_thread_.run(bind_to_session(std::move(job)),
                       [this, handler, epoch = election_.get_epoch()](error_or<result_type> result) {
                         if (!result)
                           fail_epoch(epoch, result.error());
                         else if constexpr (std::is_void_v<result_type>)
                           dispatch(std::invoke(handler, election_, epoch));
                         else
                           dispatch(std::invoke(handler, election_, epoch, std::move(*result)));
                       });
  }

  void post_to_session(const std::function<void(writer_session&)>& job) {
    commit_thread_.post([this, job = bind_to_session(job), epoch = election_.get_epoch()] {
      if (const auto result = try_invoke(job); !result)
        commit_thread_.run_in_actor([this, epoch, result] { fail_epoch(epoch, result.error()); });
    });
  }

  void write_commit(const msg::commit_request& request) {
    const auto& commit = request.commit;
    const writer_session::commit_observer observer{
        .on_sent =
            [this, commit, term = election_.get_term()] {
              commit_thread_.run_in_actor([this, commit, term] { election_.on_commit_sent(commit->checkpoint, term); });
            },
        .on_completed =
            [this, commit, epoch = request.epoch, publisher = publisher_](steady::time_point start_time) {
              const auto now = steady::now();
              commit_thread_.run_in_actor([this, commit] { election_.on_commit_completed(commit->checkpoint); });
              shared_.metrics.on_commit_completed(*commit, get_seconds_between(start_time, now),
                                                  get_seconds_between(commit->read_time, now));
              caf::anon_send(publisher, msg::commit_completed{epoch, commit});
            }};
    post_to_session([this, commit, observer](writer_session& session) {
      session.send_commit(*commit, observer);
      // If another commit is queued, its `send_commit` writes commands while this one executes, then completes it.
      if (commit_thread_.get_queued_job_count() == 0) session.complete_commit();
    });
  }

  /// The lease has a connection of its own, since inside an open MULTI a renewal would only be queued.
  template <class Job, class Handler>
  void run_renewal_step(const election::acquired_lease& acquired, const Job& job, const Handler& handler) {
    auto lease = make_lease(acquired.chain_id);
    lease.fence = acquired.fence;
    lease_thread_.run(
        [this, job, lease] {
          if (!lease_connection_) lease_connection_.emplace(settings_.redis, renewal_cancellation_);
          return std::invoke(job, lease, *lease_connection_);
        },
        [this, handler](const auto& result) {
          if (!result) lease_thread_.post([this] { lease_connection_.reset(); });
          dispatch(result ? std::invoke(handler, election_, *result) : election_.on_renewal_failed());
        });
  }

  /// Runs on the commit thread.
  void release_lease(const std::optional<election::release_lease>& release) const {
    if (!release) return;
    auto options = settings_.redis;
    options.timeout = lease_release_timeout;
    redis::connection redis{options};
    const auto lease = make_lease(release->chain_id);
    if (release->final_status && redis::read_lease_holder(redis, lease.keys) == holder_)
      ignore_errors([&] { redis::write_status(redis, lease.keys, *release->final_status); });
    lease.release(redis);
    if (release->note) redis::write_journal(redis, lease.keys, holder_, *release->note);
  }

  redis::lease make_lease(const digest& chain_id) const {
    return {
        .keys = {settings_.redis.key_prefix, chain_id, settings_.job}, .holder = holder_, .ttl = settings_.lease_ttl};
  }

  msg::status_tree get_status() {
    const bool is_writing = !election_.is_standby() && commit_thread_.is_busy();
    const auto* const state = election_.is_standby()           ? "standby"
                              : is_writing                     ? "writing"
                              : election_.has_acquired_lease() ? "leading"
                                                               : "idle";
    return make_status(self_, {.state = state,
                               .is_hung = (is_writing && commit_thread_.is_hung()) || lease_thread_.is_hung(),
                               .in_flight_count = commit_thread_.get_queued_job_count() + (is_writing ? 1 : 0),
                               .rate = commit_rate_.get_rate_per_second(),
                               .rate_unit = "commits"});
  }

  msg::checkpointer::pointer self_;
  const msg::supervisor supervisor_;
  context& shared_;
  const config::settings& settings_ = shared_.settings;
  const std::string holder_ = redis::make_process_identity();
  election election_{
      {.identity = settings_.get_index_identity(), .holder = holder_, .allows_filter_change = settings_.change_filter}};
  std::optional<epoch_state> epoch_;
  msg::publisher publisher_;
  monitoring::rate_meter commit_rate_;
  redis::group_tracker groups_;
  io_thread commit_thread_{self_, "commit"};

  const cancellation_ptr renewal_cancellation_ = std::make_shared<cancellation_event>();
  std::optional<redis::connection> lease_connection_;  // Used by the lease thread only.
  io_thread lease_thread_{self_, "lease"};
};

}  // namespace

msg::checkpointer spawn_checkpointer(const msg::supervisor& supervisor, context& shared) {
  return register_actor("checkpoint", spawn_actor<msg::checkpointer, checkpointer_actor>(
                                          supervisor.home_system(), "checkpointer", supervisor, std::ref(shared)));
}

}  // namespace windlass::actors
