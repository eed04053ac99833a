#include "runtime/client/tail_reader.hpp"

#include "runtime/base/text.hpp"

namespace windlass::client {

tail_reader::tail_reader(model::redis_options redis_options, redis::key_set keys, tail_reader_options reader_options)
    : redis_options_{std::move(redis_options)}, keys_{std::move(keys)}, options_{std::move(reader_options)} {
  redis::connection redis{redis_options_};
  const auto stream = read_stream_state(redis, keys_.stream);
  position_ = find_position(redis, keys_, options_.start);
  max_deleted_id_ = stream.max_deleted_id;
  if (!options_.follow) end_id_ = parse_entry_id(read_stream_state(redis, keys_.stream).last_id);
  if (options_.start.from == start_point::origin::oldest && stream.removed_count > 0)
    options_.log_warning(log::event_id{"tail_started"},
                         fmt::format("the output begins {}; {} entries have been trimmed",
                                     describe_position(redis, keys_, position_), *stream.removed_count));
}

bool tail_reader::run() {
  for (std::string last_error_message;;) {
    const auto result = try_invoke([&] {
      if (!last_error_message.empty()) cancellation_->sleep(reconnect_delay);
      redis::connection redis{redis_options_, cancellation_};
      read_pages(redis);
    });
    if (result || has_error(result, error_kind::interrupted)) return is_complete_;
    if (!options_.follow || !is_outage(result.error())) throw operation_error{result.error()};
    if (last_error_message != result.error().message) {
      last_error_message = result.error().message;
      options_.log_warning(log::event_id{"consumer_interrupted", get_error_code(result.error().kind)},
                           result.error().message);
    }
    preceding_entry_count_.reset();  // Redis may have fewer entries after the outage.
  }
}

void tail_reader::read_pages(redis::connection& redis) {
  adaptive_page_size page_size;
  // The commands are sent in one write and do not block, so no trim can run between XINFO STREAM and XREAD.
  const auto request_page = [&](std::string_view after_id) {
    redis.send({"HMGET", keys_.checkpoint, "first_block", "generation", "adopted", "block"});
    redis::send_xinfo_stream(redis, keys_.stream);
    redis.send({"GET", keys_.trimmed});
    redis.send({"XREAD", "COUNT", page_size.str(), "STREAMS", keys_.stream, after_id});
    redis.flush();
  };
  request_page(position_.after_id);
  while (!end_id_ || parse_entry_id(position_.after_id) < *end_id_) {
    const auto checkpoint = redis.receive();
    check_index_start(checkpoint);
    const auto stream = receive_stream_state(redis);
    detect_trimming(stream, parse_entry_id(redis.receive().text));
    const auto page = receive_entries(redis);
    if (parse_entry_id(stream.last_id) < parse_entry_id(position_.after_id)) {
      // Redis has lost entries that were printed, and may assign their ids again.
      if (!options_.follow) return report_loss("Redis lost the stream before it was read to the end");
      position_.after_id = stream.last_id;
      request_page(position_.after_id);
    } else if (!page.empty()) {
      page_size.adapt_to_page(page);
      request_page(page.back()[0].text);  // Redis prepares the next page while this one is printed.
      print_page(page);
    } else if (options_.follow) {
      if (const auto block_num = parse_number<std::uint32_t>(split_text(checkpoint[3].text, ':').front()))
        completed_block_ = block_num;
      redis.call({"XREAD", "COUNT", "1", "BLOCK", format_block_timeout(redis_options_), "STREAMS", keys_.stream,
                  position_.after_id});
      request_page(position_.after_id);
    } else {
      return;
    }
  }
}

void tail_reader::print_page(const std::vector<redis::reply>& page) {
  lines_.clear();
  for (const auto& entry : page)
    if (!end_id_ || parse_entry_id(entry[0].text) <= *end_id_) append_entry(entry);
  options_.write_output(lines_.view());
  position_.after_id = page.back()[0].text;
  if (preceding_entry_count_) *preceding_entry_count_ += std::ssize(page);
}

/// An indexer that finds Redis empty and has no commit history starts a new index without publishing a fork.
void tail_reader::check_index_start(const redis::reply& checkpoint) {
  const auto first_block = parse_number<std::uint32_t>(checkpoint[0].text).value_or(0);
  if (first_block == 0 || first_block_ == first_block) return;
  first_block_ = first_block;
  if (checkpoint[1].text != "1" || checkpoint[2].text == "1" || !completed_block_) return;
  const auto next_block = std::max(*completed_block_ + 1, position_.skip_below_block);
  if (first_block > next_block)
    report_loss(fmt::format("blocks {} to {} are missing: Redis lost the index, and the new index begins at block {}",
                            next_block, first_block - 1, first_block));
}

void tail_reader::detect_trimming(const stream_state& stream, entry_number trim_boundary) {
  if (!stream.removed_count) return;
  const auto current_id = parse_entry_id(position_.after_id);
  const bool has_new_deletion = max_deleted_id_ != stream.max_deleted_id;
  max_deleted_id_ = stream.max_deleted_id;
  // The indexer deletes single entries when a group has left an older one pending.
  if (has_new_deletion && stream.get_last_deleted_id(trim_boundary) > current_id) {
    report_loss(fmt::format("entries after {} were trimmed before they could be read", position_.after_id));
    preceding_entry_count_.reset();
  } else if (current_id >= parse_entry_id(stream.last_id)) {
    preceding_entry_count_ = *stream.removed_count + stream.length;
  } else if (!stream.first_id || *stream.first_id > current_id) {
    if (preceding_entry_count_ && *stream.removed_count > *preceding_entry_count_)
      report_loss(fmt::format("{} entries were trimmed before they could be read",
                              *stream.removed_count - *preceding_entry_count_));
    if (!preceding_entry_count_ && current_id != 0 && *stream.removed_count > 0 && trim_boundary != current_id + 1 &&
        stream.first_id != current_id + 1 && stream.max_deleted_id < current_id)
      report_loss(fmt::format("entries after {} may have been trimmed before they could be read", position_.after_id));
    preceding_entry_count_ = stream.removed_count;
  }
}

void tail_reader::append_entry(const redis::reply& entry) {
  if (!entry[1].get_field(replay_field).is_nil()) return;
  if (const auto result = try_invoke([&] { reader_.load_entry(entry); }); !result)
    return report_loss(fmt::format("cannot read entry {}: {}", entry[0].text, result.error().message));
  for (const auto& next_event : reader_.get_events()) {
    const bool precedes_start = is_before_start(next_event, position_.skip_below_block, completed_block_);
    if (const auto block_num = get_last_completed_block(next_event)) completed_block_ = block_num;
    if (precedes_start) continue;
    position_.skip_below_block = 0;
    if (!reader_.matches_filters(next_event, options_.filters)) continue;
    lines_.append(next_event.json);
    lines_.push_back('\n');
  }
}

void tail_reader::report_loss(const std::string& message) {
  is_complete_ = false;
  options_.log_warning(log::event_id{"events_missing"}, message);
}

}  // namespace windlass::client
