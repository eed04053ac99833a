// The tail and subscribe commands.
#include <unistd.h>

#include <csignal>

#include "runtime/client/filters.hpp"
#include "runtime/client/subscriber.hpp"
#include "runtime/client/tail_reader.hpp"
#include "runtime/net/http.hpp"
#include "runtime/net/server.hpp"
#include "tools/windlass/consumer_commands.hpp"
#include "tools/windlass/cursor_tail.hpp"
#include "tools/windlass/event_output.hpp"
#include "tools/windlass/handler_program.hpp"

namespace windlass::tools {
namespace {

constexpr log::channel consumer_log{"consumer"};

client::start_point get_start_point(const tail_options& options, client::start_point default_start) {
  return options.from.empty() ? default_start : client::parse_start_point(options.from, "--from");
}

void print_and_flush(std::string_view lines) {
  print(lines);
  flush_output();
}

void log_warning(log::event_id id, const std::string& line) {
  consumer_log.warn(id, "{}", line);
}

/// Standard output carries events, so the log goes to standard error. Its warnings must not be filtered out.
void configure_consumer_log(const config::settings& settings) {
  log::configure({.is_pretty = settings.logger.pretty || isatty(STDERR_FILENO) != 0});
}

net::server::handler make_metrics_handler(const client::subscriber& consumer) {
  return [&consumer](net::stream& connection, const cancellation_ptr& /*cancellation*/) {
    net::serve_http(connection, [&](const net::http_request& request) -> net::http_response {
      if (request.path != "/metrics")
        return {.status = 404, .content_type = "text/plain", .body = "Only /metrics is served here.\n"};
      return {.status = 200, .content_type = "text/plain; version=0.0.4", .body = consumer.format_metrics()};
    });
  };
}

}  // namespace

void run_tail(const tail_options& options) {
  const auto mode = client::parse_finality(options.finality, "--finality");
  client::tail_reader_options client_options{
      .start = get_start_point(options, options.no_follow ? client::start_point::oldest() : client::start_point::end()),
      .filters = client::parse_filters(options.filters),
      .follow = !options.no_follow,
      .write_output = print_and_flush,
      .log_warning = log_warning};
  const opened_index index{options.index};
  configure_consumer_log(index.settings);
  if (mode == client::finality::irreversible || options.with_cursors || !options.cursor.empty())
    return tail_by_cursor(index, client_options,
                          {.mode = mode, .cursor = options.cursor, .with_cursors = options.with_cursors});
  client::tail_reader reader{index.settings.redis, index.keys, std::move(client_options)};
  const signal_watcher signals{[&] { reader.stop(); }};
  if (!reader.run()) throw operation_error{error_kind::data_missing, "some events are missing from the output"};
}

void run_subscribe(const subscribe_options& options) {
  client::options client_options{.subscription_id = options.sub_id,
                                 .filters = client::parse_filters(options.filters),
                                 .start = get_start_point(options, {}),
                                 .follow = !options.no_follow,
                                 .max_attempts = options.max_attempts,
                                 .retry_pause = milliseconds{options.retry_pause_ms},
                                 .finality = client::parse_finality(options.finality, "--finality")};
  if (options.lock_timeout_ms) client_options.lock_timeout = milliseconds{*options.lock_timeout_ms};
  const milliseconds handler_timeout{options.handler_timeout_ms};
  long_running_handler program{options.handler, handler_timeout, options.with_cursors};
  std::optional<event_output> output;
  if (options.handler.empty()) {
    auto& writer = output.emplace(options.ack_on_write);
    client_options.after_acquiring_lock = [&writer] { writer.reset(); };
    client_options.before_acknowledging = [&writer] { writer.flush(); };
  } else {
    // Restart the handler so that it reloads its state, which another consumer may have changed.
    client_options.after_acquiring_lock = [&] { program.stop(); };
  }

  if (options.with_cursors)
    client_options.load_cursor = [&] {
      if (output) return output->read_last_cursor();
      return options.long_running ? program.request_cursor() : request_handler_cursor(options.handler, handler_timeout);
    };

  const opened_index index{options.index};
  configure_consumer_log(index.settings);
  client::subscriber consumer{index.settings.redis, index.keys, std::move(client_options), log_warning};
  std::optional<net::server> metrics;
  if (options.metrics_port)
    metrics.emplace(model::host_port{index.settings.http_host, *options.metrics_port}, make_metrics_handler(consumer));
  std::signal(SIGPIPE, SIG_IGN);  // A closed pipe is then an error, and the lock is released.
  const signal_watcher signals{[&] { consumer.stop(); }};
  buffer line;
  const auto result = try_invoke([&] {
    consumer.run([&](const client::event& event) {
      if (output) return append_event_line(output->get_buffer(), event);
      line.clear();
      append_event_line(line, event);
      if (options.long_running) return program.handle_event(line.view(), event.field("/event_id").value_or(""));
      run_handler_program(options.handler, line.view(), handler_timeout);
    });
  });
  program.stop();
  throw_if_error(result);
  if (const auto count = consumer.get_dead_letter_count(); count > 0 && options.no_follow)
    throw operation_error{error_kind::data_missing, "this run created {} dead letters; list-dead-letters shows them",
                          count};
}

}  // namespace windlass::tools
