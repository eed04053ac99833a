#include "tools/windlass/cursor_tail.hpp"

#include "runtime/client/cursor_reader.hpp"
#include "runtime/client/start_cursor.hpp"
#include "tools/windlass/event_output.hpp"

namespace windlass::tools {
namespace {

void append_page_lines(buffer& lines, client::cursor_reader& reader, bool with_cursors) {
  for (const auto* next_event = reader.peek_event(); next_event != nullptr; next_event = reader.peek_event()) {
    auto stream_event = *next_event;
    const auto position = with_cursors ? std::optional{reader.get_next_cursor()} : std::nullopt;
    const auto cursor = position ? client::format_cursor(*position) : "";
    stream_event.cursor = cursor;
    stream_event.irreversible_block = position ? position->irreversible_block : 0;
    append_event_line(lines, stream_event);
    reader.consume_event();
  }
}

}  // namespace

void tail_by_cursor(const opened_index& index, const client::tail_reader_options& reader_options,
                    const cursor_tail_options& options) {
  const auto cancellation = std::make_shared<cancellation_event>();
  // Other subscriptions can have the reversible entries trimmed, so they are kept in memory until they are final.
  std::optional<client::page_cache> cache;
  if (options.mode == client::finality::irreversible && reader_options.follow)
    cache.emplace(index.settings.redis, index.keys, 2 * index.settings.backpressure.max_bytes);
  client::cursor_reader reader{
      index.settings.redis,
      index.keys,
      {.mode = options.mode, .filters = reader_options.filters, .cache = cache ? &*cache : nullptr},
      cancellation};
  reader.set_cursor(options.cursor.empty()
                        ? client::find_start_cursor(reader.get_index(), reader_options.start, options.mode)
                        : client::parse_cursor(options.cursor));
  const signal_watcher signals{[&] { cancellation->cancel(); }};

  buffer lines;
  for (std::string last_error_message; !cancellation->is_cancelled();) {
    const auto result = try_invoke([&] {
      if (!last_error_message.empty()) cancellation->sleep(client::reconnect_delay);
      if (reader.get_status() != client::cursor_reader::status::reading) reader.wait_for_update();
      append_page_lines(lines, reader, options.with_cursors);
    });
    reader_options.write_output(lines.view());
    lines.clear();
    if (result) {
      last_error_message.clear();
      if (!reader_options.follow && reader.get_status() != client::cursor_reader::status::reading) return;
    } else if (const auto& cause = result.error(); cause.kind != error_kind::interrupted) {
      if (!reader_options.follow || !client::is_outage(cause)) throw operation_error{cause};
      if (std::exchange(last_error_message, cause.message) != cause.message)
        reader_options.log_warning(log::event_id{"consumer_interrupted", get_error_code(cause.kind)}, cause.message);
    }
  }
}

}  // namespace windlass::tools
