// Implements the public interface, and converts `operation_error` to the public `error` type.
#include "runtime/base/text.hpp"
#include "runtime/client/subscriber.hpp"

namespace windlass::client {
namespace {

template <class Function>
auto invoke_with_public_errors(Function function) {
  try {
    return function();
  } catch (const operation_error& cause) {
    error public_error{escape_unprintable(cause.message)};
    public_error.code = get_error_code(cause.kind);
    throw error{public_error};
  }
}

model::redis_options make_redis_options(const source& stream_source) {
  model::redis_options redis_options{.password = stream_source.redis_password, .key_prefix = stream_source.key_prefix};
  const auto result = try_invoke([&] {
    redis_options.url = model::parse_url(stream_source.redis_url, "redis");
    model::parse_redis_database(redis_options.url);
  });
  if (!result) throw operation_error{result.error().kind, "redis_url {}", result.error().message};
  return redis_options;
}

redis::key_set resolve_index_keys(const source& stream_source) {
  const auto chain_id = parse_digest(stream_source.chain_id);
  if (!chain_id && !stream_source.chain_id.empty())
    throw operation_error{error_kind::refused, "chain_id must be 64 hex digits"};
  redis::connection redis{make_redis_options(stream_source)};
  redis.call({"PING"});
  const auto chain_ids =
      chain_id ? std::vector{*chain_id} : redis::find_indexed_chains(redis, stream_source.key_prefix);
  if (chain_ids.size() != 1)
    throw operation_error{error_kind::refused, "Redis holds {} chains; set chain_id", chain_ids.size()};
  return {stream_source.key_prefix, chain_ids.front(), stream_source.job};
}

}  // namespace

std::optional<std::string> event::field(std::string_view pointer) const {
  thread_local event_scanner scanner;
  try {
    return scanner.read_field(json, pointer);
  } catch (const operation_error& cause) {
    // An `error` would end the run, but a malformed event must only count as a handler failure.
    throw std::runtime_error{cause.message};
  }
}

struct consumer::state : subscriber {
  using subscriber::subscriber;
};

consumer::consumer(const source& stream_source, options consumer_options)
    : state_{invoke_with_public_errors([&] {
        return std::make_unique<state>(make_redis_options(stream_source), resolve_index_keys(stream_source),
                                       std::move(consumer_options));
      })} {}

consumer::~consumer() = default;

void consumer::run(const handler& handle) {
  invoke_with_public_errors([&] { state_->run(handle); });
}

void consumer::stop() {
  state_->stop();
}

std::string consumer::metrics() const {
  return state_->format_metrics();
}

}  // namespace windlass::client
