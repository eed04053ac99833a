// Reads a stream without a consumer group. It does not delay trimming, so entries can be trimmed before it reads them.
#pragma once

#include "runtime/base/log.hpp"
#include "runtime/client/entry_reader.hpp"
#include "runtime/client/seek.hpp"
#include "runtime/client/stream_state.hpp"
#include "runtime/model/redis_options.hpp"

namespace windlass::client {

struct tail_reader_options {
  start_point start;
  std::vector<filter> filters;
  bool follow = true;  ///< When false, reading ends at the entry that was the last one at construction.
  std::function<void(std::string_view lines)> write_output;
  std::function<void(log::event_id, const std::string&)> log_warning;
};

class tail_reader {
 public:
  tail_reader(model::redis_options redis_options, redis::key_set keys, tail_reader_options reader_options);

  /// Returns false if any entry was missed or could not be read.
  bool run();
  void stop() { cancellation_->cancel(); }

 private:
  void read_pages(redis::connection& redis);
  void print_page(const std::vector<redis::reply>& page);
  void detect_trimming(const stream_state& stream, entry_number trim_boundary);
  void check_index_start(const redis::reply& checkpoint);
  void append_entry(const redis::reply& entry);
  void report_loss(const std::string& message);

  model::redis_options redis_options_;
  redis::key_set keys_;
  tail_reader_options options_;
  cancellation_ptr cancellation_ = std::make_shared<cancellation_event>();
  entry_reader reader_;
  buffer lines_;

  stream_position position_;
  std::optional<entry_number> end_id_;
  /// The number of entries up to `position_`, including removed ones. It can be determined only at either end of the
  /// stream.
  std::optional<std::int64_t> preceding_entry_count_;
  std::optional<entry_number> max_deleted_id_;  ///< From the latest XINFO STREAM reply.
  std::optional<std::uint32_t> first_block_;    ///< From the latest checkpoint that was read.
  std::optional<std::uint32_t> completed_block_;
  bool is_complete_ = true;
};

}  // namespace windlass::client
