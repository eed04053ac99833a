#include "runtime/api/session.hpp"

#include "runtime/base/text.hpp"

namespace windlass::api {
namespace {

milliseconds get_time_until(steady::time_point time) {
  return std::chrono::ceil<milliseconds>(time - steady::now());
}

client_error make_shutdown_error() {
  return {error_code::shutting_down, "the server is shutting down", net::close_code::going_away};
}

client_error make_timeout_error(std::string_view failure, milliseconds timeout) {
  return {error_code::timeout, fmt::format("{} within {} ms", failure, timeout.count()),
          net::close_code::try_again_later};
}

}  // namespace

session::session(server_context& context, connection client, const net::http_request& upgrade_request)
    : context_{context},
      options_{context.options.api},
      client_{std::move(client)},
      socket_{client_.transport, upgrade_request, limits::api_message_bytes},
      has_valid_credentials_{context.access.accepts_credentials(upgrade_request)} {}

session::~session() {
  unsubscribe();
}

void session::run() {
  const auto error = exchange_messages();
  // This comes first, so that a client that reconnects finds its acknowledgement stored and its lock released.
  unsubscribe();
  report_end(error);
  close_connection(error);
}

std::optional<client_error> session::exchange_messages() {
  try {
    subscribe(read_message());
    if (sender_) stream_events(*sender_);
    return std::nullopt;
  } catch (const connection_ended& end) {
    end_cause_ = end.cause;
    return std::nullopt;
  } catch (const client_error& error) {
    end_cause_ = error.message;
    return error;
  } catch (const operation_error& cause) {
    return classify_failure(cause);
  } catch (const std::exception& cause) {
    return classify_failure({error_kind::internal, "{}", cause.what()});
  }
}

std::string session::read_message() {
  auto message = socket_.read_message();
  if (message) return std::move(*message);
  const auto& [code, cause] = message.error();
  if (code == net::close_code::normal) throw connection_ended{cause};
  throw client_error{error_code::invalid_message, cause, code};
}

void session::subscribe(std::string_view message) {
  auto request = parse_subscribe_message(message, [this](std::string_view token) {
    if (!has_valid_credentials_ && !context_.access.accepts_token(token))
      throw client_error{error_code::unauthorized, "the token is missing or not valid"};
  });
  request.options.lock_ttl = context_.options.lock_ttl;
  const auto description = fmt::format("subscriptionId '{}', job '{}', finality {}, {} filters",
                                       escape_unprintable(request.options.subscription_id), request.job,
                                       request.options.finality == client::finality::head ? "head" : "irreversible",
                                       request.options.filters.size());
  sender_.emplace(socket_, context_.indexes, context_.metrics, std::move(request), client_.cancellation);
  is_counted_ = true;
  if (++context_.subscriber_count > options_.max_connections)
    throw client_error{error_code::too_many_connections,
                       fmt::format("the server already has {} connections", options_.max_connections),
                       net::close_code::try_again_later};
  is_accepted_ = true;
  client_.set_evictable(false);
  client_.gauge.set_state(connection_state::starting);
  context_.metrics.on_connection_accepted();
  api_log.info("api_client_subscribed", "{} subscribed with {}", client_.transport.get_peer_address(), description);
}

void session::unsubscribe() {
  client_.transport.set_idle_handler({});
  sender_.reset();
  if (std::exchange(is_counted_, false)) --context_.subscriber_count;
}

/// Events are sent by the idle handler, so acknowledgements that have arrived are always read first.
void session::stream_events(event_sender& sender) {
  next_ping_time_ = steady::now() + options_.get_ping_interval();
  client_.transport.set_deadline(steady::time_point::max());
  client_.transport.set_idle_handler([&] { return on_idle(sender); });
  for (;;) {
    sender.acknowledge(parse_ack_message(read_message()));
    final_ack_deadline_.reset();
  }
}

milliseconds session::on_idle(event_sender& sender) {
  if (sender.has_finished()) return wait_for_final_ack(sender);
  if (context_.is_shutting_down) throw make_shutdown_error();
  const auto liveness_delay = check_liveness();
  const auto send_delay = sender.send_available_events();
  if (sender.has_started()) client_.gauge.set_state(connection_state::streaming);
  // A wait for Redis may have consumed the wake-up for the shutdown.
  return sender.has_finished() || context_.is_shutting_down ? milliseconds{0} : std::min(liveness_delay, send_delay);
}

milliseconds session::wait_for_final_ack(const event_sender& sender) {
  if (!final_ack_deadline_) final_ack_deadline_ = steady::now() + options_.get_handshake_timeout();
  const auto delay = get_time_until(*final_ack_deadline_);
  if (!sender.has_unacknowledged_batches() || delay.count() <= 0 || context_.is_shutting_down)
    throw connection_ended{"the job is complete"};
  return delay;
}

/// The timeout counts from a ping, because none is sent while this thread waits for Redis.
milliseconds session::check_liveness() {
  const auto now = steady::now();
  const auto ping_interval = options_.get_ping_interval();
  if (const auto ping_time = socket_.get_unanswered_ping_time();
      ping_time && now >= *ping_time + options_.timeout - ping_interval)
    throw make_timeout_error("the client sent no message or pong", options_.timeout);
  if (now >= next_ping_time_) {
    socket_.write_ping();
    next_ping_time_ = now + ping_interval;
  }
  return get_time_until(next_ping_time_);
}

std::optional<client_error> session::classify_failure(const operation_error& cause) {
  std::optional<client_error> error;
  if (cause.kind == error_kind::interrupted && context_.is_shutting_down)
    error = make_shutdown_error();
  else if (cause.kind == error_kind::interrupted)
    error.emplace(error_code::too_many_connections, "too many connections have not subscribed yet",
                  net::close_code::try_again_later);
  else if (client_.transport.has_timed_out())
    error = is_accepted_ ? make_timeout_error("the client read nothing", options_.timeout)
                         : make_timeout_error("the client did not subscribe", options_.get_handshake_timeout());
  end_cause_ = error ? error->message : cause.message;
  if (!error && cause.kind != error_kind::peer_unreachable) error = to_client_error(cause);
  return error;
}

void session::report_end(const std::optional<client_error>& error) {
  const auto code = error ? error->code : "";
  if (error && is_accepted_) context_.metrics.on_connection_failed(code);
  if (error && !is_accepted_) context_.metrics.on_connection_rejected(code);
  // Anyone can open a connection, so a rejection must not fill the log at the default level.
  auto severity = is_accepted_ ? log::level::info : log::level::debug;
  if (error && error->close_status == net::close_code::internal_error) severity = log::level::warn;
  const auto event =
      is_accepted_ ? log::event_id{"api_client_disconnected", code} : log::event_id{"api_client_rejected", code};
  api_log.write_if_enabled(severity, event, "{} disconnected: {}", client_.transport.get_peer_address(),
                           escape_unprintable(end_cause_));
}

void session::close_connection(const std::optional<client_error>& error) {
  client_.gauge.set_state(connection_state::closing);
  client_.set_evictable(true);
  // An evicted connection gets its error only if that does not block, because its resources are needed.
  const bool is_evicted = client_.cancellation->is_cancelled() && !context_.is_shutting_down;
  if (client_.cancellation->is_cancelled() || context_.is_shutting_down)
    client_.transport.set_cancellation(context_.closing_cancellation);
  client_.transport.set_deadline(steady::now() + (is_evicted ? milliseconds{0} : options_.get_handshake_timeout()));
  if (error) socket_.write_message(format_error_message(*error));
  socket_.write_close(error ? error->close_status : net::close_code::normal);
  client_.transport.close_gracefully();
}

}  // namespace windlass::api
