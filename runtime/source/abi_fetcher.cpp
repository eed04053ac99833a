#include "runtime/source/abi_fetcher.hpp"

#include <algorithm>

#include "runtime/base/log.hpp"

namespace windlass::sources {
namespace {

constexpr log::channel fetcher_log{"chain-api"};
constexpr milliseconds api_poll_interval{250};
constexpr milliseconds api_log_interval{10'000};
constexpr milliseconds max_rate_limit_delay{30'000};  // Without a `Retry-After`.
constexpr milliseconds max_retry_after{600'000};
constexpr int max_timeout_factor = 4;
constexpr std::array unknown_account_delays{milliseconds{250}, milliseconds{750}, milliseconds{2000}};

double to_seconds(milliseconds duration) {
  return std::chrono::duration<double>{duration}.count();
}

}  // namespace

abi_fetcher::abi_fetcher(chain_api api, options fetch_options)
    : api_{std::move(api)}, options_{std::move(fetch_options)}, configured_timeout_{api_.get_timeout()} {}

/// Retries indefinitely after a rate limit. Any other failure ends the epoch and discards the ABIs read so far, so the
/// full `reconnect` policy applies once there is a partial result.
template <class Request>
auto abi_fetcher::send_with_retries(Request request) {
  pipeline::backoff backoff{
      has_partial_result_ ? options_.retry : model::backoff_options{.delay_seconds = {0.5, 1.5}, .max_attempts = 3}, 1};
  for (auto rate_limit_delay = api_poll_interval;;) {
    chain_api_error error{operation_error{}};
    const auto send_time = steady::now();
    try {
      return request();
    } catch (const chain_api_error& caught_error) {
      error = caught_error;
    } catch (const operation_error& caught_error) {
      if (caught_error.kind != error_kind::chain_api) throw;
      error = chain_api_error{caught_error};
    }
    const auto retry_after = std::min(error.retry_after.value_or(milliseconds{0}), max_retry_after);
    if (error.is_rate_limit) {
      const auto delay = std::max(retry_after, rate_limit_delay);
      rate_limit_delay = std::min(2 * rate_limit_delay, max_rate_limit_delay);
      if (!last_rate_limit_log_time_ || steady::now() + delay - *last_rate_limit_log_time_ >= api_log_interval) {
        last_rate_limit_log_time_ = steady::now();
        fetcher_log.warn("chain_api_rate_limited", "{}; waiting {:g} s", error.message, to_seconds(delay));
      }
      options_.cancellation->sleep(delay);
      continue;
    }
    if (steady::now() - send_time >= api_.get_timeout())
      api_.set_timeout(std::min(2 * api_.get_timeout(), max_timeout_factor * configured_timeout_));
    const auto backoff_delay = backoff.on_failure(error.kind);
    const auto delay = std::max(retry_after, backoff_delay.value_or(milliseconds{0}));
    if (delay > milliseconds{0})
      fetcher_log.warn("chain_api_retry", "{}; waiting {:g} s", error.message, to_seconds(delay));
    options_.cancellation->sleep(delay);
    if (!backoff_delay) throw operation_error{error.kind, "{}", error.message};
  }
}

fetch_result abi_fetcher::fetch_abis(std::span<const name> accounts, std::uint32_t block_num) {
  has_partial_result_ = false;
  fetch_result result;
  bool are_heads_usable = true;
  const auto record_head = [&](const chain_api::info& info) {
    are_heads_usable = are_heads_usable && info.head_id && info.head >= options_.first_block;
    result.heads.push_back({info.head, info.head_id.value_or(digest{})});
    result.highest_head = std::max(result.highest_head, info.head);
  };
  record_head(wait_for_block(options_.first_block, "the first indexed block"));
  // If this is false, every event is marked as a guess regardless of further reads.
  const bool can_become_exact = are_heads_usable && result.highest_head <= options_.last_block;

  // A get_raw_abi reply has no block number. Two consecutive reads detect a load balancer whose nodes disagree.
  bool has_empty_abi = false;
  for (const auto account : accounts) {
    auto& abi = result.abis.emplace_back(account, read_abi(account), can_become_exact);
    has_empty_abi = has_empty_abi || abi.packed == "";
    if (can_become_exact || abi.packed == "") confirm_abi(abi);
  }
  retry_unknown_accounts(result.abis, block_num);
  record_head(read_info());

  // Between two heads, the API may have applied and rolled back another branch. To affect a read in a second interval,
  // the same change would have to be applied and rolled back again.
  if (can_become_exact && (result.heads.front() != result.heads.back() || has_empty_abi)) {
    for (auto& abi : result.abis) confirm_abi(abi);
    record_head(read_info());
  }
  for (auto& abi : result.abis) abi.is_confirmed = abi.is_confirmed && are_heads_usable && abi.packed;
  return result;
}

/// An account that appears in a block exists, so a reply that reports it as unknown is wrong, or comes from a node that
/// is behind or on another branch.
void abi_fetcher::retry_unknown_accounts(std::vector<fetched_abi>& abis, std::uint32_t block_num) {
  const auto needs_retry = [&](const fetched_abi& abi) {
    return !abi.packed && !unknown_accounts_.contains(abi.account);
  };
  for (const auto delay : unknown_account_delays) {
    if (std::ranges::none_of(abis, needs_retry)) return;
    options_.cancellation->sleep(delay);
    wait_for_block(block_num, "block");
    for (auto& abi : abis) {
      if (!needs_retry(abi)) continue;
      abi.packed = read_abi(abi.account);
      abi.is_confirmed = false;
    }
  }
  for (const auto& abi : abis) {
    if (!needs_retry(abi)) continue;
    unknown_accounts_.insert(abi.account);
    fetcher_log.warn("chain_api_unknown_account",
                     "chain.url, {}, did not find the account {}, which exists at block {}. Its payloads are published "
                     "raw until a later request succeeds",
                     api_.get_origin(), to_string(abi.account), block_num);
  }
}

/// If the replies differ, the last one that has an ABI is the best guess.
void abi_fetcher::confirm_abi(fetched_abi& abi) {
  auto packed = read_abi(abi.account);
  if (packed == abi.packed) return;
  abi.is_confirmed = false;
  if (packed && (!packed->empty() || !abi.packed)) abi.packed = std::move(packed);
}

std::optional<std::string> abi_fetcher::read_abi(name account) {
  auto packed = send_with_retries([&] { return api_.get_raw_abi(account); });
  has_partial_result_ = true;
  return packed;
}

chain_api::info abi_fetcher::read_info() {
  const auto info = send_with_retries([&] { return api_.get_info(); });
  if (info.chain_id != options_.chain_id)
    throw operation_error{error_kind::wrong_chain, "chain.url, {}, is on chain {}, not {}. Correct chain.url",
                          api_.get_origin(), to_hex(info.chain_id), to_hex(options_.chain_id)};
  return info;
}

chain_api::info abi_fetcher::wait_for_block(std::uint32_t block_num, std::string_view block_description) {
  std::uint32_t highest_head = 0;
  auto last_advance_time = steady::now();
  for (auto next_log_time = last_advance_time;;) {
    const auto info = read_info();
    if (info.head >= block_num) return info;
    const auto now = steady::now();
    if (info.head > highest_head) {
      highest_head = info.head;
      last_advance_time = now;
    }
    const auto description = fmt::format("chain.url, {}, is at block {}, below {} {}", api_.get_origin(), info.head,
                                         block_description, block_num);
    if (now - last_advance_time > configured_timeout_)
      throw operation_error{error_kind::chain_api, "{}, and has not advanced for {} ms", description,
                            configured_timeout_.count()};
    if (now >= next_log_time) {
      next_log_time = now + api_log_interval;
      fetcher_log.warn("chain_api_behind", "{}; waiting for it", description);
    }
    options_.cancellation->sleep(api_poll_interval);
  }
}

}  // namespace windlass::sources
