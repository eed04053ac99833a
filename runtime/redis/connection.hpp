// A connection to Redis or Valkey: hiredis's formatter and reader over `net::stream`, which adds TLS.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <span>
#include <vector>

#include "runtime/base/buffer.hpp"
#include "runtime/model/redis_options.hpp"
#include "runtime/net/stream.hpp"

namespace windlass::redis {

using field_map = std::map<std::string, std::string, std::less<>>;

struct reply {
  enum class kind : std::uint8_t { nil, text, integer, array, error };

  kind type = kind::nil;
  std::string text;  ///< The content of a string, status or error reply.
  std::int64_t number = 0;
  std::vector<reply> items;

  bool is_nil() const { return type == kind::nil; }
  bool is_error() const { return type == kind::error; }
  const reply& operator[](std::size_t index) const { return items.at(index); }
  /// In an array of alternating names and values, returns the value after `field_name`, or nil if there is none.
  const reply& get_field(std::string_view field_name) const;
  /// Converts an array of alternating names and string values.
  field_map to_field_map() const;
};

using string_visitor = std::function<void(std::size_t depth, std::string_view text)>;
using arguments = std::initializer_list<std::string_view>;

/// Converts an error reply to an error of the matching kind.
operation_error parse_error_reply(std::string_view error_reply);

class connection {
 public:
  /// Connects, authenticates and selects the database.
  explicit connection(const model::redis_options& options,
                      cancellation_ptr cancellation = std::make_shared<cancellation_event>());
  connection(connection&& other) noexcept;
  connection& operator=(connection&& other) noexcept;
  ~connection();

  /// Sends `command` and waits for its reply. Throws on an error reply.
  reply call(arguments command);
  reply call(std::span<const std::string> command);

  // Pipelining: commands stay in the output buffer until `flush` is called or a reply is read.
  void send(arguments command);
  void send(std::span<const std::string> command);
  buffer& get_output_buffer() { return output_buffer_; }
  void flush();
  /// Throws on an error reply.
  reply receive();
  reply receive_unchecked();
  /// Like `receive`, but discards the array items at `item_depth` (1 for the top-level array) that begin after more
  /// than `max_bytes` of text. Redis limits a page of stream entries only by their count.
  reply receive_truncated(std::size_t item_depth, std::size_t max_bytes);
  /// Passes each string of a reply to `visit`, with its depth (1 in the top-level array), without building the reply.
  /// `visit` must not throw. Throws on an error reply.
  void receive_strings(const string_visitor& visit);
  /// Reads and discards `reply_count` replies of at least `min_reply_bytes` each. Returns the first error nested in any
  /// of them, or otherwise a nil reply if one of them was nil.
  reply discard_replies(std::size_t reply_count, std::size_t min_reply_bytes);

  /// The fields of `INFO section`.
  field_map read_info(std::string_view section);
  void set_timeout(milliseconds timeout) { transport_.set_timeout(timeout); }

 private:
  struct parser;
  reply call_views(std::span<const std::string_view> command);
  void send_views(std::span<const std::string_view> command);
  void parse_reply(std::size_t expected_bytes);

  net::stream transport_;
  buffer output_buffer_;
  std::unique_ptr<parser> parser_;
};

}  // namespace windlass::redis
