// Reads current ABIs from a chain API that may be rate-limited, slow, behind, or several nodes behind one address.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "runtime/pipeline/backoff.hpp"
#include "runtime/ship/wire.hpp"
#include "runtime/source/chain_api.hpp"

namespace windlass::sources {

struct fetched_abi {
  name account{};
  std::optional<std::string> packed;  ///< Unset if the API repeatedly reported that the account does not exist.
  /// Repeated reads returned the same ABI, so it belongs to the branch of `fetch_result::heads`.
  bool is_confirmed = false;
};

struct fetch_result {
  std::vector<fetched_abi> abis;
  std::vector<model::block_position> heads;  ///< The API's head blocks before, between and after the reads.
  std::uint32_t highest_head = 0;
};

class abi_fetcher {
 public:
  struct options {
    digest chain_id{};
    std::uint32_t first_block = 0;  ///< An ABI from an earlier block could predate a change that was not indexed.
    std::uint32_t last_block = UINT32_MAX;
    model::backoff_options retry;
    cancellation_ptr cancellation;
  };

  abi_fetcher(chain_api api, options fetch_options);

  /// `accounts` must exist at `block_num`. Blocks while the API makes progress, and throws when it does not.
  fetch_result fetch_abis(std::span<const name> accounts, std::uint32_t block_num);

 private:
  void retry_unknown_accounts(std::vector<fetched_abi>& abis, std::uint32_t block_num);
  void confirm_abi(fetched_abi& abi);
  std::optional<std::string> read_abi(name account);
  chain_api::info read_info();
  /// Returns once the API's head is at least `block_num`, and throws if it stops advancing before that.
  chain_api::info wait_for_block(std::uint32_t block_num, std::string_view block_description);
  template <class Request>
  auto send_with_retries(Request request);

  chain_api api_;
  options options_;
  milliseconds configured_timeout_;
  std::set<name> unknown_accounts_;
  bool has_partial_result_ = false;
  std::optional<steady::time_point> last_rate_limit_log_time_;
};

}  // namespace windlass::sources
