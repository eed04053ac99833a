// Sends one subscription's batches, progress reports and heartbeats.
#pragma once

#include "runtime/api/client_message.hpp"
#include "runtime/api/index_registry.hpp"
#include "runtime/api/metrics.hpp"
#include "runtime/client/batch_reader.hpp"
#include "runtime/net/websocket.hpp"

namespace windlass::api {

/// Destroying it stores the last acknowledgement of a durable subscription, and releases its lock.
class event_sender {
 public:
  /// Throws for an invalid cursor. `cancellation` is woken when there may be new events.
  event_sender(net::text_websocket& socket, index_registry& indexes, metrics& server_metrics, subscribe_request request,
               cancellation_ptr cancellation);

  /// Sends at most one page of events, so that the caller can read acknowledgements in between. Returns the delay until
  /// the next call.
  milliseconds send_available_events();
  void acknowledge(std::string_view cursor);

  bool has_started() const { return last_send_time_.has_value(); }
  /// Whether the `end` message has been sent.
  bool has_finished() const { return has_finished_; }
  bool has_unacknowledged_batches() const { return reader_ && reader_->get_unacknowledged_bytes() > 0; }

 private:
  client::batch_reader* try_open_reader();
  bool append_event(client::batch_reader& reader, std::string_view json);
  steady::time_point get_empty_batch_time(const client::batch_reader& reader, client::batch_reader::status state) const;
  void send_batch(client::batch_reader& reader);

  net::text_websocket& socket_;
  index_registry& indexes_;
  metrics& metrics_;
  subscribe_request request_;
  cancellation_ptr cancellation_;
  index_ptr index_;
  std::optional<client::batch_reader> reader_;

  buffer events_;  ///< Of the next batch, separated by commas.
  std::size_t event_count_ = 0;
  std::optional<steady::time_point> last_send_time_;
  bool has_finished_ = false;
};

}  // namespace windlass::api
