#include "runtime/client/cursor_resolver.hpp"

#include <algorithm>

#include "runtime/client/block_coverage.hpp"
#include "runtime/client/cursor_tracker.hpp"
#include "runtime/model/fork_event.hpp"

namespace windlass::client {
namespace {

using boundary = chain_cursor::boundary;

template <class... Args>
[[noreturn]] void throw_mismatch(fmt::format_string<Args...> format, Args&&... args) {
  throw operation_error{error_kind::cursor_mismatch, format, std::forward<Args>(args)...};
}

class cursor_resolver {
 public:
  cursor_resolver(index_view& index, snapshot_ptr snapshot, chain_cursor position, finality mode)
      : index_{index}, snapshot_{std::move(snapshot)}, cursor_{std::move(position)}, mode_{mode} {}

  cursor_location resolve() {
    if (cursor_.scope.chain_tag != snapshot_->scope.chain_tag) throw_mismatch("the cursor belongs to another chain");
    if (!snapshot_->is_ready) return {.after_id = snapshot_->last_id, .awaited_block = 0, .cursor = cursor_};
    check_scope();

    // Until the index is final as far as the cursor is, its blocks may be those of an abandoned branch.
    const auto final_block = mode_ == finality::irreversible && cursor_.block_id
                                 ? std::max(cursor_.irreversible_block, cursor_.block_num)
                                 : cursor_.irreversible_block;
    if (snapshot_->irreversible_block < final_block) return wait_for_block(final_block);

    if (const auto trimmed_block = is_stream_behind() ? find_trimmed_block(index_, *snapshot_) : 0;
        trimmed_block >= cursor_.get_resume_block() && may_be_republished(trimmed_block))
      return wait_for_block(trimmed_block);

    const auto later_fork = has_valid_hint() ? std::optional{forks_.find_deepest_after(cursor_.hint.id)} : std::nullopt;
    if (later_fork && later_fork->block_num >= std::max(cursor_.block_num, cursor_.irreversible_block))
      return resume_at_hint();
    // The chain's own fork proves the common ancestor. Any other fork says only that blocks were published again.
    const auto fork_entry = later_fork ? index_.find_entry(later_fork->id) : nullptr;
    const auto* const fork = fork_entry ? &fork_entry->get_positions().front() : nullptr;
    const bool is_chain_fork =
        fork != nullptr && fork->is_fork && !fork->has_cause && fork->block_num >= cursor_.irreversible_block;

    const bool is_settled = !is_chain_fork && !is_before_fork() && cursor_.block_num <= cursor_.get_floor_block();
    if (later_fork) include_replaced_blocks(cursor_, later_fork->block_num);
    if (!cursor_.block_id) return resume_at_block();
    const auto anchor_block = get_block_num(*cursor_.block_id);
    if (!is_settled && !is_chain_fork && snapshot_->head_block < anchor_block) return wait_for_block(anchor_block);
    if (!is_chain_fork && cursor_.scope.policy_hash != snapshot_->scope.policy_hash)
      throw_mismatch("the cursor was issued under another publish filter, and its entry is not in this stream");

    const auto canonical_id = find_canonical_id(anchor_block);
    if (is_settled) check_final_block(canonical_id);
    if (is_settled || (canonical_id == cursor_.block_id && !is_before_fork())) return resume_at_block();
    if (mode_ == finality::irreversible) {
      if (!canonical_id) check_not_trimmed(anchor_block, false);
      throw_orphaned();
    }
    if (cursor_.scope.generation != snapshot_->scope.generation) throw_other_generation();
    if (is_chain_fork) return roll_back_at_fork(*fork);
    if (may_be_republished(anchor_block)) return wait_for_block(anchor_block);
    if (fork != nullptr && fork->is_fork && fork->block_num > cursor_.get_floor_block())
      return roll_back_to_block(fork->block_num, fork->block_id);
    return roll_back_to_block(cursor_.get_floor_block(), find_canonical_id(cursor_.get_floor_block() + 1));
  }

 private:
  void check_scope() {
    const auto first_block = find_first_block(index_, *snapshot_);
    if (cursor_.scope.generation == 0) {
      if (cursor_.start_block == 0) cursor_ = make_start_cursor(cursor_.scope, snapshot_->first_block);
      cursor_.scope = snapshot_->scope;
    }
    if (cursor_.scope.environment_hash != snapshot_->scope.environment_hash)
      throw_mismatch("the cursor belongs to another chain.environmentId");
    if (cursor_.get_resume_block() < first_block) throw_not_indexed(cursor_.get_resume_block());
    // The first block of an index can have any parent, so it does not confirm a reversible block before it.
    if (cursor_.block_id && cursor_.block_num > cursor_.get_floor_block() &&
        get_block_num(*cursor_.block_id) < first_block)
      throw_not_indexed(cursor_.block_num);
  }

  bool is_before_fork() const { return cursor_.is_fork && cursor_.offset == boundary::before_event; }

  bool is_stream_behind() const { return cursor_.hint.id > snapshot_->last_id; }
  /// A stream that ends before the consumer's entry has been restored from a backup. Its reversible blocks may be
  /// trimmed or belong to an abandoned branch, but the indexer is about to publish them again.
  bool may_be_republished(std::uint32_t block_num) const {
    return is_stream_behind() && block_num > snapshot_->irreversible_block && !snapshot_->is_at_stop_block;
  }

  /// Whether the stream still continues from the entry at which the consumer stopped.
  bool has_valid_hint() const {
    const auto& hint = cursor_.hint;
    if (hint.id == 0 || cursor_.scope.generation != snapshot_->scope.generation) return false;
    if (hint.id > snapshot_->removed_through_id) {
      const auto entry = index_.find_entry(hint.id);
      return entry && entry->get_last_id() == hint.id &&
             get_block_tag(entry->get_positions().front().block_id) == hint.block_tag && matches_position(*entry);
    }
    const auto& trimmed = snapshot_->last_trimmed;
    // The remaining events of a trimmed entry are not needed if a fork has rolled them back.
    const bool is_passed = hint.is_complete || forks_.find_deepest_after(hint.id).block_num < cursor_.block_num;
    return is_passed && hint.id == snapshot_->removed_through_id &&
           (!trimmed || trimmed->block_id.transform(get_block_tag) == hint.block_tag);
  }

  /// After a restore, a server whose clock is behind can reuse the hint's id for another entry of the same block.
  bool matches_position(const event_page& entry) const {
    const auto positions = entry.get_positions();
    const auto& last = positions.back();
    const auto resume_block = cursor_.get_resume_block();
    if (resume_block == cursor_.block_num && last.block_id == cursor_.block_id)
      return cursor_.hint.is_complete ? last.key == cursor_.event_key
                                      : std::ranges::contains(positions, cursor_.event_key, &event_position::key);
    return last.is_fork || last.block_num < resume_block ||
           forks_.find_deepest_after(last.entry_id).block_num < last.block_num;
  }

  std::optional<digest> find_canonical_id(std::uint32_t block_num) const {
    if (block_num > snapshot_->head_block) return std::nullopt;
    if (const auto id = index_.find_recent_block_id(block_num)) return id;
    if (const auto entry = index_.find_entry(find_block_start(block_num) + 1))
      if (const auto& first = entry->get_positions().front(); get_block_num(first.block_id) == block_num)
        return first.block_id;
    const auto& trimmed = snapshot_->last_trimmed;
    if (trimmed && trimmed->block_id.transform(get_block_num) == block_num &&
        forks_.find_deepest_after(trimmed->id).block_num >= block_num)
      return trimmed->block_id;
    return std::nullopt;
  }

  /// A final block is the same in every index of a chain, unless a test chain was recreated with the same id.
  void check_final_block(const std::optional<digest>& canonical_id) const {
    if (cursor_.is_fork || cursor_.block_num > cursor_.irreversible_block || canonical_id == cursor_.block_id) return;
    if (cursor_.block_num < cursor_.start_block) return;  // The consumer has no event of that block.
    const bool is_in_stream =
        cursor_.block_num >= snapshot_->first_block && cursor_.block_num > find_trimmed_block(index_, *snapshot_);
    if (canonical_id || is_in_stream)
      throw_mismatch("the cursor's irreversible block {} differs from the block in this index", cursor_.block_num);
    if (cursor_.scope.generation != snapshot_->scope.generation) throw_other_generation();
  }

  /// With `is_seeking`, the tracker fails later if the cursor's event is among the trimmed events of `block_num`.
  void check_not_trimmed(std::uint32_t block_num, bool is_seeking) const {
    if (const auto trimmed_block = find_trimmed_block(index_, *snapshot_);
        trimmed_block >= block_num + (is_seeking ? 1 : 0))
      throw operation_error{error_kind::cursor_expired,
                            "block {} is needed, but events up to block {} have been trimmed from the stream",
                            block_num, trimmed_block};
  }

  entry_number find_block_start(std::uint32_t block_num) const {
    if (block_num > snapshot_->head_block) return snapshot_->last_id;
    return std::min(std::max(index_.find_entry_before_block(block_num), snapshot_->removed_through_id),
                    snapshot_->last_id);
  }

  cursor_location wait_for_block(std::uint32_t block_num) const {
    return {.after_id = find_block_start(std::min(cursor_.get_resume_block(), cursor_.get_floor_block() + 1)),
            .awaited_block = block_num,
            .cursor = cursor_};
  }

  cursor_location resume_at_hint() const {
    if (mode_ == finality::irreversible && is_before_fork()) throw_orphaned();
    const bool is_complete = cursor_.hint.is_complete;
    return {.after_id = is_complete ? cursor_.hint.id : cursor_.hint.id - 1,
            .cursor = cursor_,
            .is_seeking = !is_complete && !cursor_.is_fork};
  }

  cursor_location resume_at_block() {
    const auto block_num = cursor_.get_resume_block();
    const bool is_seeking = cursor_.block_id && block_num == cursor_.block_num;
    if (block_num < find_first_block(index_, *snapshot_)) throw_not_indexed(block_num);
    // A state snapshot replaces the block's own events, so it can only be a consumer's first block.
    if (snapshot_->starts_with_snapshot && block_num == snapshot_->first_block && cursor_.start_block < block_num)
      throw_not_indexed(block_num);
    check_not_trimmed(block_num, is_seeking);
    if (is_seeking && cursor_.event_key.empty())
      throw operation_error{error_kind::cursor_expired,
                            "the cursor's position within block {} is unknown, because Redis has lost its entry",
                            block_num};

    const auto after_id = find_block_start(block_num);
    cursor_.scope = snapshot_->scope;
    cursor_.hint = {};
    if (const auto entry = is_seeking ? nullptr : index_.find_entry(after_id);
        entry && entry->get_last_id() == after_id)
      cursor_.hint = {after_id, get_block_tag(entry->get_positions().front().block_id), true};
    else if (const auto& trimmed = snapshot_->last_trimmed; !is_seeking && trimmed && trimmed->id == after_id)
      cursor_.hint = {after_id, get_block_tag(trimmed->block_id.value_or(digest{})), true};
    return {.after_id = after_id, .cursor = cursor_, .is_seeking = is_seeking};
  }

  cursor_location roll_back_at_fork(const event_position& fork) {
    move_to_event(cursor_, fork, true);
    return {.after_id = fork.entry_id,
            .fork_json = model::format_fork_event(snapshot_->chain_id, fork.block_num, fork.block_id, ""),
            .cursor = cursor_};
  }

  /// The common ancestor is unknown, but it is not below `block_num`.
  cursor_location roll_back_to_block(std::uint32_t block_num, const std::optional<digest>& new_head_id) {
    // Above the floor the consumer keeps reversible blocks, whose branch only the new head identifies.
    const bool is_above_floor = block_num > cursor_.get_floor_block();
    cursor_ = {.scope = cursor_.scope,
               .start_block = cursor_.start_block,
               .irreversible_block = cursor_.irreversible_block,
               .block_num = block_num,
               .block_id = is_above_floor ? new_head_id : std::nullopt,
               .is_fork = is_above_floor};
    auto location = resume_at_block();
    location.fork_json = model::format_fork_event(snapshot_->chain_id, block_num, new_head_id, "redis-restart");
    return location;
  }

  [[noreturn]] void throw_not_indexed(std::uint32_t block_num) const {
    throw operation_error{error_kind::cursor_expired, "block {} is needed, but the index begins {} block {}", block_num,
                          snapshot_->starts_with_snapshot ? "with a state snapshot at" : "at", snapshot_->first_block};
  }

  [[noreturn]] void throw_other_generation() const {
    throw_mismatch("the cursor belongs to generation {} of the index, and generation {} cannot confirm its block {}",
                   cursor_.scope.generation, snapshot_->scope.generation, cursor_.block_num);
  }

  [[noreturn]] void throw_orphaned() const {
    throw_mismatch("a fork may have rolled back the consumer's events, so it must resume with finality head first");
  }

  index_view& index_;
  snapshot_ptr snapshot_;
  const fork_table& forks_ = *snapshot_->forks;
  chain_cursor cursor_;
  finality mode_;
};

}  // namespace

cursor_location resolve_cursor(index_view& index, const chain_cursor& position, finality mode) {
  constexpr int max_error_retry_count = 3;
  int error_retry_count = 0;
  for (auto snapshot = index.read_snapshot();;) {
    auto result = try_invoke([&] { return cursor_resolver{index, snapshot, position, mode}.resolve(); });
    if (!has_error(result, error_kind::cursor_expired) && !has_error(result, error_kind::cursor_mismatch))
      throw_if_error(result);
    // The reads are not atomic. A fork or a new history between them invalidates any result, and a trim can remove the
    // entries that prove a block.
    const auto previous = std::exchange(snapshot, index.read_snapshot());
    if (!snapshot->has_same_history(*previous) || snapshot->forks != previous->forks) continue;
    if (snapshot->removed_count != previous->removed_count) {
      const auto removed_id = snapshot->removed_through_id;
      // This includes the fork entries after a hint that was already trimmed.
      const bool has_lost_hint = previous->removed_through_id <= position.hint.id && position.hint.id <= removed_id;
      const bool has_lost_position = result && !result->awaited_block && result->after_id < removed_id;
      if (has_lost_hint || has_lost_position || (!result && ++error_retry_count <= max_error_retry_count)) continue;
    }
    if (!result)
      throw operation_error{result.error().kind, "{}. {}", result.error().message, describe_finality(position)};
    result->snapshot = previous;
    return std::move(*result);
  }
}

}  // namespace windlass::client
