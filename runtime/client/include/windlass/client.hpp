// Consumes the event stream of windlass or parser2 in order, with one active consumer per subscription. Delivery is
// exactly once with `options::load_cursor`, and otherwise at least once.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#define WINDLASS_API __attribute__((visibility("default")))

namespace windlass::client {

/// The exception type of the library. A handler may also throw it, which ends `run` and leaves the event pending for
/// redelivery.
class WINDLASS_API error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  /// A stable code, such as `cursor-expired`. It is empty unless the library has thrown the error.
  std::string_view code{};
};

/// A handler throws this to have its event retried without limit, for example while its database is unavailable.
class WINDLASS_API temporary_failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class event_kind : std::uint8_t { action, delta, native_delta, fork, block, unknown };

enum class finality : std::uint8_t {
  head,          ///< Events arrive as soon as they are published, and a fork event can roll them back.
  irreversible,  ///< Only the events of irreversible blocks arrive, and never a fork event.
};

/// The string views are valid until the handler returns.
struct WINDLASS_API event {
  std::string_view json;
  event_kind kind = event_kind::unknown;
  /// For a fork, the last block that remains valid. The handler must roll back all later blocks.
  std::uint32_t block_num = 0;
  /// True for a dead letter that an operator has replayed. Such an event arrives out of order.
  bool replayed = false;
  /// The position after this event, for `options::load_cursor`. Empty unless that option is set.
  std::string_view cursor{};
  /// No fork will roll back the delivered events up to this block. 0 for finality `head` without `load_cursor`.
  std::uint32_t irreversible_block = 0;

  /// Returns the value at a JSON pointer such as `/data/to`, if it exists. A string is returned without quotes, and any
  /// other value as JSON.
  std::optional<std::string> field(std::string_view pointer) const;
};

/// An empty name, or `*`, matches anything.
struct filter {
  using value = std::variant<std::string, std::int64_t, bool, std::nullptr_t>;

  event_kind kind = event_kind::action;
  std::string account{}, name{};  ///< Apply to actions.
  /// The account that the action ran on. If empty, a transfer also matches once for each notified account.
  std::string receiver{};
  /// Top-level fields of an action's data. A number and its decimal string are equal, since the JSON type depends on
  /// the index's number format.
  std::map<std::string, value> data{};
  std::string code{}, scope{}, table{};  ///< Apply to deltas. Only `table` applies to native deltas.
};

/// The position at which a new subscription begins. An existing subscription keeps its position. By default, the first
/// subscription of a stream begins at the oldest entry, and later subscriptions begin at the end.
struct start_point {
  enum class origin : std::uint8_t { end, oldest, block, automatic };

  origin from = origin::automatic;
  std::uint32_t block_num = 0;

  static start_point end() { return {origin::end}; }
  static start_point oldest() { return {origin::oldest}; }
  static start_point block(std::uint32_t number) { return {origin::block, number}; }
};

struct source {
  std::string redis_url = "redis://127.0.0.1:6379";
  std::string redis_password{};
  std::string key_prefix{};
  std::string chain_id{};  ///< May be empty when Redis holds only one chain.
  std::string job{};       ///< If set, the stream of this backfill job is read instead of the live stream.
};

struct options {
  std::string subscription_id{};
  /// If not empty, an event must match at least one filter. Forks are always delivered.
  std::vector<filter> filters{};
  start_point start{};
  /// When false, `run` returns at the end of the stream.
  bool follow = true;

  /// The number of failures after which an event becomes a dead letter. A fork never becomes one: it is retried without
  /// limit if `follow` is true, and otherwise `run` throws `error` after this many failures.
  std::uint32_t max_attempts = 3;
  /// The delay after an event's first failure. It doubles with each further failure, up to one minute.
  std::chrono::milliseconds retry_pause{1000};

  /// The lifetime of the lock, which is how long a standby waits after the active consumer has crashed.
  std::chrono::milliseconds lock_ttl{10'000};
  /// `run` throws if the lock is not acquired within this time. By default there is no timeout.
  std::optional<std::chrono::milliseconds> lock_timeout{};

  /// Called before handled events are acknowledged, so that their effects can be made durable. If it throws, the events
  /// stay unacknowledged and `run` ends with that exception. It is not called once the lock may have expired; the
  /// events are then delivered again.
  std::function<void()> before_acknowledging{};
  /// Receives one line for each failure, reconnection and change of role. By default, lines go to standard error.
  std::function<void(std::string_view)> log{};
  /// Called each time this consumer becomes active, before any event is delivered. Load state here, because another
  /// consumer may have changed it earlier. If it throws, `run` ends with that exception.
  std::function<void()> after_acquiring_lock{};

  client::finality finality = client::finality::head;
  /// Enables exactly-once delivery. Returns the `event::cursor` that the handler last stored in the same transaction as
  /// its effects, or an empty string if there is none. Called each time this consumer becomes active, and before a
  /// failed event is retried. It may throw `temporary_failure`. No event becomes a dead letter: a failed event is
  /// retried as a fork is.
  std::function<std::string()> load_cursor{};
};

/// Returning accepts the event. Any exception other than `error` marks the event as failed.
using handler = std::function<void(const event&)>;

class WINDLASS_API consumer {
 public:
  /// Connects to Redis once, so that a wrong address, password or option throws here.
  consumer(const source& stream_source, options consumer_options);
  consumer(const consumer&) = delete;
  consumer& operator=(const consumer&) = delete;
  ~consumer();

  /// Calls `handle` on this thread until `stop` is called. Waits as a standby while another consumer holds the
  /// subscription's lock, and reconnects after a Redis outage. Throws `error` if events were removed before they were
  /// delivered.
  void run(const handler& handle);
  /// Makes `run` return after the current event, and cannot be reverted. Safe to call from a handler, a signal handler
  /// or another thread.
  void stop();
  /// Returns the `parser2_client_*` metrics in the Prometheus text format. Thread-safe.
  std::string metrics() const;

 private:
  struct __attribute__((visibility("hidden"))) state;
  std::unique_ptr<state> state_;
};

}  // namespace windlass::client
