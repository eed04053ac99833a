#include "runtime/client/cursor_reader.hpp"

#include <algorithm>

#include "runtime/client/filters.hpp"

namespace windlass::client {
namespace {

/// The readers that are behind the cache share this much memory for their pages, of which each has about three copies.
constexpr std::size_t direct_page_budget_bytes = 16 * limits::mib;
constexpr milliseconds cache_poll_interval{1000};

bool may_match(const field_signature& event_signature, const field_signature& filter_signature) {
  return (event_signature & filter_signature) == filter_signature;
}

}  // namespace

cursor_reader::cursor_reader(model::redis_options redis_options, redis::key_set keys, options reader_options,
                             const cancellation_ptr& cancellation)
    : cursor_reader{[redis_options = std::move(redis_options), keys = std::move(keys), cancellation] {
                      return std::make_unique<index_reader>(redis_options, keys, cancellation);
                    },
                    std::move(reader_options), cancellation} {}

cursor_reader::cursor_reader(index_factory open_index, options reader_options, cancellation_ptr cancellation)
    : open_index_{std::move(open_index)},
      options_{std::move(reader_options)},
      cancellation_{std::move(cancellation)},
      tracker_{options_.mode, {}, false} {
  for (const auto& event_filter : options_.filters) {
    validate_filter(event_filter);
    filter_signatures_.push_back(compute_signature(event_filter));
  }
  if (options_.cache != nullptr) registration_.emplace(*options_.cache, cancellation_, options_.mode);
}

cursor_reader::~cursor_reader() {
  release_connection();
}

index_view& cursor_reader::get_index() {
  if (!index_) {
    index_ = open_index_();
    if (options_.cache != nullptr) ++options_.cache->direct_reader_count;
  }
  return *index_;
}

void cursor_reader::release_connection() {
  if (index_ && options_.cache != nullptr) --options_.cache->direct_reader_count;
  index_.reset();
}

void cursor_reader::set_cursor(chain_cursor position) {
  tracker_ = {options_.mode, std::move(position), false};
  is_resolved_ = false;
  awaited_block_.reset();
  rollback_.reset();
  set_page(nullptr);
}

/// Redis may have lost entries during the outage, so the cursor is resolved again.
void cursor_reader::disconnect() {
  release_connection();
  set_cursor(get_cursor());
}

const event* cursor_reader::peek_event() {
  try {
    const auto* const next_event = find_event();
    // A wake-up during a read from Redis has ended that wait instead of the caller's next one.
    if (status_ == status::idle && options_.cache != nullptr && options_.cache->get_version() != cache_version_)
      status_ = status::reading;
    return next_event;
  } catch (const operation_error&) {
    disconnect();
    throw;
  }
}

const event* cursor_reader::find_event() {
  status_ = status::reading;
  if (page_ && !is_waiting_for_finality_) return find_event_in_page();
  if (options_.cache != nullptr) cache_version_ = options_.cache->get_version();
  if (!is_resolved_ && !rollback_) resolve();
  if (rollback_) return &fork_event_;
  if (is_resolved_) load_page();
  return is_resolved_ && page_ ? find_event_in_page() : nullptr;
}

const event* cursor_reader::find_event_in_page() {
  const auto positions = page_->get_positions();
  for (; event_index_ < positions.size(); step_to_next_event()) {
    const auto action = tracker_.classify_event(positions[event_index_], *snapshot_);
    is_waiting_for_finality_ = action == cursor_tracker::action::wait;
    if (action == cursor_tracker::action::skip) continue;
    if (action == cursor_tracker::action::deliver) {
      if (matches_filters(event_index_)) return &page_->get_events()[event_index_];
      pass_unmatched_entries();
      tracker_.advance(positions[event_index_], *snapshot_);
      ++event_count_;
      continue;
    }
    if (is_waiting_for_finality_)
      status_ = status::idle;
    else
      set_cursor(get_cursor());
    return nullptr;
  }
  retention_.after_id = page_->get_last_id();
  set_page(nullptr);
  if (retention_.after_id == snapshot_->last_id) on_no_entries();
  return nullptr;
}

bool cursor_reader::matches_filters(std::size_t index) {
  const auto& next_event = page_->get_events()[index];
  if (page_signatures_.empty()) return filter_matcher_.matches_filters(next_event, options_.filters);
  for (std::size_t i = 0; i < filter_signatures_.size(); ++i)
    if (may_match(page_signatures_[index], filter_signatures_[i]) &&
        filter_matcher_.matches_filters(next_event, {&options_.filters[i], 1}))
      return true;
  return false;
}

/// Moves from an event that does not match to the last of the following events of its block that cannot match. They all
/// have the same finality, so the tracker needs only that one.
void cursor_reader::pass_unmatched_entries() {
  if (page_signatures_.empty()) return;
  const auto positions = page_->get_positions();
  const auto candidates = page_signatures_.subspan(event_index_ + 1, positions[event_index_].remaining_count);
  const auto match = std::ranges::find_if(candidates, [this](const field_signature& signature) {
    return std::ranges::any_of(filter_signatures_,
                               [&](const auto& required) { return may_match(signature, required); });
  });
  const auto passed_count = static_cast<std::size_t>(match - candidates.begin());
  event_count_ += passed_count;
  event_index_ += passed_count;
  // The entries before the new event have been passed.
  retention_.after_id = std::max(retention_.after_id, positions[event_index_].entry_id - 1);
}

void cursor_reader::step_to_next_event() {
  if (const auto& position = page_->get_positions()[event_index_]; position.ends_entry)
    retention_.after_id = position.entry_id;
  ++event_index_;
}

void cursor_reader::consume_event() {
  ++event_count_;
  if (rollback_) {
    tracker_ = {options_.mode, std::move(rollback_->cursor), false};
    is_resolved_ = true;
    rollback_.reset();
    return;
  }
  tracker_.advance(page_->get_positions()[event_index_], *snapshot_);
  step_to_next_event();
}

chain_cursor cursor_reader::get_next_cursor() const {
  if (rollback_) return rollback_->cursor;
  return tracker_.get_cursor_after(page_->get_positions()[event_index_], *snapshot_);
}

entry_number cursor_reader::get_next_entry_id() const {
  return rollback_ ? rollback_->after_id : page_->get_positions()[event_index_].entry_id;
}

std::optional<retention> cursor_reader::get_retention() const {
  return is_resolved_ || awaited_block_ ? std::optional{retention_} : std::nullopt;
}

void cursor_reader::resolve() {
  if (!should_resolve()) {
    status_ = status::idle;
    return release_connection();
  }
  auto location = resolve_cursor(get_index(), get_cursor(), options_.mode);
  snapshot_ = location.snapshot;
  verified_removed_count_ = snapshot_->removed_count;
  awaited_block_ = location.awaited_block;
  retention_ = {.after_id = location.after_id,
                .held_until_block = location.after_id < snapshot_->last_id ? awaited_block_ : std::nullopt,
                .resolution = retention_.resolution + 1};
  if (!location.fork_json.empty()) {
    rollback_ = std::move(location);
    fork_event_ = {.json = rollback_->fork_json, .kind = event_kind::fork, .block_num = rollback_->cursor.block_num};
    return;
  }
  tracker_ = {options_.mode, std::move(location.cursor), location.is_seeking};
  is_resolved_ = !location.awaited_block;
  if (!is_resolved_) status_ = snapshot_->is_finished ? status::finished : status::idle;
}

/// While an index is rebuilt, many clients wait for it. Only those that must move a group poll Redis meanwhile.
bool cursor_reader::should_resolve() const {
  if (!awaited_block_ || options_.cache == nullptr) return true;
  const auto current = options_.cache->find_page(0).snapshot;
  if (!current || !current->has_same_history(*snapshot_) || current->is_finished) return true;
  if (options_.is_retaining && current->last_id != snapshot_->last_id) return true;
  return current->is_ready && current->head_block >= *awaited_block_ &&
         std::pair{current->head_block, current->irreversible_block} !=
             std::pair{snapshot_->head_block, snapshot_->irreversible_block};
}

void cursor_reader::load_page() {
  if (options_.cache != nullptr && load_cached_page()) return;
  get_index();
  if (page_) {
    const auto previous = std::exchange(snapshot_, index_->read_snapshot());
    if (!snapshot_->continues(*previous)) set_cursor(get_cursor());
    return;
  }
  const auto reader_count = options_.cache != nullptr ? options_.cache->direct_reader_count.load() : 1;
  auto [page, snapshot] = index_->read_page(retention_.after_id, false,
                                            std::min(2 * target_page_bytes, direct_page_budget_bytes / reader_count));
  if (!snapshot->continues(*snapshot_) || !snapshot->has_entries_after(retention_.after_id, verified_removed_count_))
    return set_cursor(get_cursor());
  verified_removed_count_ = snapshot->removed_count;
  // The last id can belong to a replayed dead letter that has been trimmed.
  if (!page) retention_.after_id = std::max(retention_.after_id, snapshot_->last_id);
  snapshot_ = std::move(snapshot);
  set_page(std::move(page));
  if (retention_.after_id == snapshot_->last_id) on_no_entries();
}

bool cursor_reader::load_cached_page() {
  auto [snapshot, page, is_at_end] = options_.cache->find_page(retention_.after_id);
  // The cache can be behind this reader, or still have the pages from before Redis lost them.
  if (!snapshot || !snapshot->has_same_history(*snapshot_) || snapshot->commit_count < snapshot_->commit_count)
    return false;
  if (!page_ && !page && !is_at_end) return false;
  if (page || is_at_end) release_connection();
  snapshot_ = std::move(snapshot);
  if (page_) return true;
  if (page) {
    set_page(std::move(page));
    if (!options_.filters.empty()) page_signatures_ = page_->get_signatures();
  } else if (retention_.after_id == snapshot_->last_id) {
    on_no_entries();
  } else {
    status_ = status::idle;  // The cache is reading the next page.
  }
  return true;
}

void cursor_reader::set_page(page_ptr page) {
  page_ = std::move(page);
  page_signatures_ = {};
  is_waiting_for_finality_ = false;
  if (!page_) return;
  const auto positions = page_->get_positions();
  event_index_ = static_cast<std::size_t>(
      std::ranges::upper_bound(positions, retention_.after_id, {}, &event_position::entry_id) - positions.begin());
}

void cursor_reader::on_no_entries() {
  tracker_.on_stream_end(*snapshot_);
  status_ = snapshot_->is_finished ? status::finished : status::idle;
}

void cursor_reader::wait_for_update() {
  if (options_.cache != nullptr) {
    cancellation_->wait(-1, 0, cache_poll_interval);
    return;
  }
  try {
    get_index();
    index_->wait_for_entry(snapshot_ ? snapshot_->last_id : 0);
  } catch (const operation_error&) {
    disconnect();
    throw;
  }
}

}  // namespace windlass::client
