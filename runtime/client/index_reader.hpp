// Reads pages and snapshots of an index from Redis, without a consumer group.
#pragma once

#include "runtime/client/cursor_resolver.hpp"
#include "runtime/redis/keys.hpp"

namespace windlass::client {

class index_reader final : public index_view {
 public:
  index_reader(const model::redis_options& redis_options, redis::key_set keys, cancellation_ptr cancellation);

  /// Throws a `refused` error while parser2 is the indexer, because it records no finality.
  snapshot_ptr read_snapshot() override;
  page_ptr find_entry(entry_number first_id) override;
  entry_number find_entry_before_block(std::uint32_t block_num) override;
  std::optional<digest> find_recent_block_id(std::uint32_t block_num) override;
  /// Also prefetches the next page.
  page_result read_page(entry_number after_id, bool should_block,
                        std::size_t target_bytes = target_page_bytes) override;
  void wait_for_entry(entry_number after_id) override;

  /// The timeout of a blocking read. A commit without events advances finality, but does not end such a read.
  static constexpr milliseconds poll_interval{100};

 private:
  void request_page(entry_number after_id, bool should_block);
  void request_snapshot();
  snapshot_ptr receive_snapshot();
  void read_forks(const redis::reply& listed_forks, const std::optional<model::checkpoint_record>& checkpoint);
  /// Returns the connection, after discarding a prefetched page.
  redis::connection& get_idle_connection();

  redis::key_set keys_;
  redis::connection redis_;
  milliseconds block_timeout_;
  adaptive_page_size page_size_;
  std::size_t previous_page_bytes_ = 0;
  std::optional<entry_number> prefetched_after_id_;
  std::string forks_version_;
  std::shared_ptr<const fork_table> forks_;
};

}  // namespace windlass::client
