#include "runtime/pipeline/backoff.hpp"

#include <algorithm>
#include <cmath>

namespace windlass::pipeline {

void backoff::on_connected(std::uint32_t node_head) {
  has_head_advanced_ = node_head > node_heads_[node_index_].value_or(UINT32_MAX);
  node_heads_[node_index_] = node_head;
}

std::optional<milliseconds> backoff::on_failure(error_kind cause) {
  is_catching_up_ |= cause == error_kind::node_behind && has_head_advanced_;
  const auto policy = get_retry_policy(cause);
  if (policy == retry_policy::fatal) return std::nullopt;
  if (policy != retry_policy::same_node) {
    node_index_ = (node_index_ + 1) % node_count_;
    if (policy == retry_policy::other_node) {
      ++unusable_node_count_;
      if (unusable_node_count_ == node_count_) return std::nullopt;
    }
    ++failed_node_count_;
    if (failed_node_count_ < node_count_) return milliseconds{0};
    failed_node_count_ = 0;
    unusable_node_count_ = 0;
  }
  if (is_catching_up_) {
    attempt_count_ = 1;
  } else {
    ++attempt_count_;
    if (attempt_count_ >= options_.max_attempts) return std::nullopt;
  }
  is_catching_up_ = false;
  return milliseconds{std::llround(
      1000 * options_.delay_seconds[std::min<std::size_t>(attempt_count_, options_.delay_seconds.size()) - 1])};
}

}  // namespace windlass::pipeline
