// A consumer's connection to the simulated Redis: the counterpart of `client::index_reader`.
#pragma once

#include "runtime/client/index_view.hpp"
#include "tests/simulation/environment.hpp"

namespace windlass::test {

class simulated_index_view final : public client::index_view {
 public:
  /// `before_command` can change Redis, as other clients do between two commands.
  simulated_index_view(environment& shared_environment, std::function<void()> before_command)
      : environment_{shared_environment}, before_command_{std::move(before_command)} {}

  client::snapshot_ptr read_snapshot() override;
  client::page_ptr find_entry(client::entry_number first_id) override;
  client::entry_number find_entry_before_block(std::uint32_t block_num) override;
  std::optional<digest> find_recent_block_id(std::uint32_t block_num) override;
  page_result read_page(client::entry_number after_id, bool should_block, std::size_t target_bytes) override;
  void wait_for_entry(client::entry_number) override { begin_command(); }

 private:
  /// Throws if Redis has restarted since this connection was opened.
  void begin_command();
  void read_forks();

  environment& environment_;
  const simulated_redis& redis_ = environment_.redis;
  std::function<void()> before_command_;
  const std::uint64_t redis_restart_count_ = environment_.redis_restart_count;
  std::pair<std::size_t, client::entry_number> forks_version_;
  std::shared_ptr<const client::fork_table> forks_;
};

}  // namespace windlass::test
