#include "runtime/client/subscription.hpp"

namespace windlass::client {
namespace {

/// Uses the prefix of the index's checkpoint key, so that a backfill has separate keys.
std::string make_subscription_key(const redis::key_set& keys, const std::string& id, std::string_view suffix) {
  return fmt::format("{}:sub:{}:{}", keys.checkpoint.substr(0, keys.checkpoint.rfind(':')), id, suffix);
}

}  // namespace

subscription::subscription(redis::key_set keys, std::string subscription_id)
    : index_keys{std::move(keys)},
      id{std::move(subscription_id)},
      lock_key{index_keys.get_lock_key(id)},
      failures_key{index_keys.get_failures_key(id)},
      dead_letters_key{index_keys.get_dead_letters_key(id)},
      bookmark_key{make_subscription_key(index_keys, id, "bookmark")},
      replays_key{make_subscription_key(index_keys, id, "replays")},
      standby_key_prefix{make_subscription_key(index_keys, id, "standby:")} {
  if (id.empty()) throw operation_error{error_kind::refused, "the subscription id must not be empty"};
}

}  // namespace windlass::client
