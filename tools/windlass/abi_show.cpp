#include "runtime/abi/abi_json.hpp"
#include "runtime/base/text.hpp"
#include "runtime/model/abi_selection.hpp"
#include "runtime/redis/abi_history.hpp"
#include "runtime/redis/checkpoint.hpp"
#include "tools/windlass/abis.hpp"

namespace windlass::tools {

name parse_account_name(const std::string& text) {
  if (const auto account = parse_name(to_lowercase(trim_whitespace(text)))) return *account;
  throw operation_error{error_kind::refused, "'{}' is not a valid account name", text};
}

void show_abi(const show_abi_options& options) {
  const auto account = parse_account_name(options.account);
  opened_index index{options};
  const redis::abi_history history{index.redis, index.keys, index.settings.chain.environment_id, true};
  const auto checkpoint = redis::read_checkpoint(index.redis, index.keys).value_or(model::checkpoint_record{});
  const auto ranges = history.get_ranges();
  const auto block_num = options.block > 0
                             ? options.block
                             : std::max(checkpoint.get_block_num(), ranges.empty() ? 0 : ranges.back().last_block);
  if (block_num == 0)
    throw operation_error{error_kind::refused, "there is no ABI history yet. 'windlass abi scan' builds it"};

  const auto catalogs = redis::read_catalogs_after(index.redis, index.keys, history, checkpoint, block_num);
  auto known_abi = model::find_known_abi(catalogs, account);
  if (!known_abi)
    throw operation_error{error_kind::unknown_abi,
                          "the ABI of {} at block {} is not in the ABI history. 'windlass abi scan' can find it",
                          options.account, block_num};

  const bool is_guessed = model::is_guessed_at(*known_abi, block_num);
  const auto hash = model::select_hash(*known_abi, is_guessed);
  if (hash == model::no_abi)
    throw operation_error{error_kind::refused, "{} had no ABI at block {}", options.account, block_num};
  const auto json = abi::to_json(redis::read_blobs(index.redis, index.keys, {&hash, 1}).front()->packed);
  if (!json)
    throw operation_error{error_kind::refused, "the ABI of {} at block {} is unreadable", options.account, block_num};
  if (is_guessed)
    log::channel{"abi"}.warn("abi_guessed", "this ABI is a guess: the history has no exact ABI for {} at block {}",
                             options.account, block_num);
  print(*json + '\n');
}

}  // namespace windlass::tools
