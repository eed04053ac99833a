#include "runtime/api/index_registry.hpp"

#include "runtime/api/protocol.hpp"
#include "runtime/client/stream_state.hpp"
#include "runtime/redis/checkpoint.hpp"

namespace windlass::api {
namespace {

constexpr milliseconds probe_interval{250};
/// A Redis that hangs counts as unreachable after this time, which is shorter than its connection's timeout.
constexpr milliseconds probe_validity{3000};

}  // namespace

index_registry::index_registry(model::redis_options redis_options, std::optional<digest> chain_id)
    : redis_options_{std::move(redis_options)},
      chain_id_{chain_id},
      monitor_{[this](const std::stop_token& stop_token) { run_monitor(stop_token); }} {}

index_ptr index_registry::try_open_index(const std::string& job, const cancellation_ptr& cancellation) {
  if (auto index = find_open_index(job)) return index;
  const auto chain_id = get_chain_id();
  if (!chain_id) return nullptr;
  const redis::key_set keys{redis_options_.key_prefix, *chain_id, job};
  if (keys.is_job) {
    const auto exists = try_invoke([&] {
      redis::connection redis{redis_options_, cancellation};
      return redis::has_index(redis, keys);
    });
    if (!exists && client::is_outage(exists.error())) return nullptr;
    throw_if_error(exists);
    if (!*exists) throw operation_error{error_kind::refused, "the job {} does not exist", job};
  }

  const std::lock_guard lock{mutex_};
  if (auto index = indexes_[job].lock()) return index;
  std::erase_if(indexes_, [](const auto& entry) { return entry.second.expired(); });
  if (keys.is_job && indexes_.size() - indexes_.count("") >= max_open_jobs)
    throw client_error{error_code::too_many_connections,
                       fmt::format("the server's clients are already reading {} other jobs", max_open_jobs),
                       net::close_code::try_again_later};
  auto index = std::make_shared<open_index>(redis_options_, keys);
  indexes_[job] = index;
  return index;
}

std::vector<index_ptr> index_registry::list_open_indexes() const {
  std::vector<index_ptr> indexes;
  const std::lock_guard lock{mutex_};
  for (const auto& entry : indexes_)
    if (auto index = entry.second.lock()) indexes.push_back(std::move(index));
  return indexes;
}

bool index_registry::is_redis_reachable() const {
  return steady::now() < reachable_until_.load();
}

std::optional<digest> index_registry::get_chain_id() const {
  const std::lock_guard lock{mutex_};
  if (!chain_id_ && discovery_error_) throw operation_error{*discovery_error_};
  return chain_id_;
}

index_ptr index_registry::find_open_index(const std::string& job) const {
  const std::lock_guard lock{mutex_};
  const auto entry = indexes_.find(job);
  return entry == indexes_.end() ? nullptr : entry->second.lock();
}

void index_registry::run_monitor(const std::stop_token& stop_token) {
  const std::stop_callback on_stop{stop_token, [this] { cancellation_->cancel(); }};
  std::optional<redis::connection> redis;
  std::optional<error_kind> logged_error;
  const redis::key_set probe_keys{redis_options_.key_prefix, digest{}};  // Any read will do, and an ACL may deny PING.
  while (!stop_token.stop_requested()) {
    const auto result = try_invoke([&] {
      if (!redis) redis.emplace(redis_options_, cancellation_);
      redis::has_index(*redis, probe_keys);
      reachable_until_ = steady::now() + probe_validity;
      if (!chain_id_ && steady::now() >= next_discovery_time_) discover_chain(*redis);
    });
    if (result) {
      if (std::exchange(logged_error, std::nullopt)) api_log.info("api_redis_recovered", "Redis is available again");
    } else if (const auto& cause = result.error(); cause.kind != error_kind::interrupted) {
      redis.reset();
      reachable_until_ = steady::time_point{};
      if (std::exchange(logged_error, cause.kind) != cause.kind)
        api_log.warn({"api_redis_failed", get_error_code(cause.kind)}, "{}", cause.message);
      const std::lock_guard lock{mutex_};
      discovery_error_ = get_retry_policy(cause.kind) == retry_policy::fatal ? std::optional{cause} : std::nullopt;
    }
    ignore_errors([this] { cancellation_->sleep(probe_interval); });
  }
}

void index_registry::discover_chain(redis::connection& redis) {
  constexpr int idle_time_per_scan_time = 20;  // The scan reads every key, and Redis may be shared.
  const auto start_time = steady::now();
  const auto chains = redis::find_indexed_chains(redis, redis_options_.key_prefix);
  next_discovery_time_ = start_time + (steady::now() - start_time) * idle_time_per_scan_time;
  const std::lock_guard lock{mutex_};
  discovery_error_.reset();
  if (chains.size() == 1) chain_id_ = chains.front();
  if (chains.size() > 1)
    discovery_error_ = {error_kind::refused, "Redis contains several chains, so the server needs chain.id"};
}

}  // namespace windlass::api
