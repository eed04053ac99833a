#include "tests/simulation/simulated_consumer.hpp"

#include "runtime/client/start_cursor.hpp"
#include "tests/simulation/simulated_index_view.hpp"

namespace windlass::test {

simulated_consumer::simulated_consumer(environment& shared_environment, std::function<void()> run_other_clients)
    : environment_{shared_environment}, run_other_clients_{std::move(run_other_clients)} {}

simulated_consumer::~simulated_consumer() {
  environment_.subscriptions.erase(name_);
  redis_.stream.groups.erase(name_);
}

void simulated_consumer::run_step() {
  if (environment_.are_faults_enabled && environment_.step_count < restart_step_) return;
  if (reader_ && draw_fault(40)) return crash_process();
  has_raced_ = false;
  const auto result = try_invoke([this] {
    if (!reader_) start_process();
    if (unsaved_progress_ && !draw_fault(3)) save_progress();
    for (auto count = 1 + get_random_below(environment_.random, 4); count > 0 && reader_; --count) {
      read_page();
      if (reader_ && reader_->get_status() != client::cursor_reader::status::reading) break;
    }
  });
  if (!result) handle_error(result.error());
}

void simulated_consumer::start_process() {
  const auto before_command = [this] {
    if (!draw_fault(environment_.commands_per_race)) return;
    has_raced_ = true;
    run_other_clients_();
  };
  client::cursor_reader::options options{.mode = mode_, .is_retaining = is_durable_};
  if (has_action_filter_) options.filters = {{.kind = client::event_kind::action}};
  reader_.emplace(
      [this, before_command] { return std::make_unique<simulated_index_view>(environment_, before_command); },
      std::move(options), nullptr);
  redis_restart_count_ = environment_.redis_restart_count;
  const auto position = load_cursor();
  reader_->set_cursor(position);
  record_resolution(position);
  reader_->peek_event();
  record_progress();
  save_progress();
}

void simulated_consumer::crash_process() {
  reader_.reset();
  unsaved_progress_.reset();
  const std::size_t max_step_count = environment_.draw_one_in(6) ? 1500 : 60;
  restart_step_ = environment_.step_count + get_random_below(environment_.random, max_step_count);
}

client::chain_cursor simulated_consumer::load_cursor() {
  if (stored_cursor_.empty()) {
    const auto block_num = environment_.blocks.last_irreversible.num + get_random_below(environment_.random, 12);
    const std::array starts{client::start_point::oldest(), client::start_point::end(),
                            client::start_point::block(block_num)};
    start_ = starts.at(get_random_below(environment_.random, starts.size()));
    const auto position = client::find_start_cursor(reader_->get_index(), start_, mode_);
    checker_.emplace(environment_, mode_, has_action_filter_, position);
    store_cursor(position);
  }
  const auto bookmark = redis_.bookmarks.find(name_);
  const bool is_bookmark_current =
      bookmark != redis_.bookmarks.end() && bookmark->second.delivered_cursor == stored_cursor_;
  return client::parse_cursor(is_bookmark_current ? bookmark->second.cursor : stored_cursor_);
}

/// Counts the resolver's paths, which the reader does not expose.
void simulated_consumer::record_resolution(const client::chain_cursor& position) {
  simulated_index_view index{environment_, [] {}};
  const auto location = try_invoke([&] { return client::resolve_cursor(index, position, mode_); });
  if (!location) return;
  const auto get_path = [&] {
    if (location->awaited_block) return location->awaited_block == 0U ? "resume: no index" : "resume: index behind";
    if (location->fork_json.contains("cause"))
      return location->cursor.is_fork ? "resume: rollback to a restart fork" : "resume: rollback to the final block";
    if (!location->fork_json.empty()) return "resume: rollback at a chain fork";
    if (position.hint.id != 0 && location->cursor.hint.id == position.hint.id) {
      if (location->is_seeking) return "resume: within an entry";
      return position.is_fork ? "resume: at a fork entry" : "resume: at the hint";
    }
    if (location->is_seeking) return "resume: within a republished block";
    return position.block_id ? "resume: after a republished block" : "resume: at a block number";
  };
  environment_.record_coverage(get_path());
}

void simulated_consumer::read_page() {
  for (const auto* next_event = reader_->peek_event(); next_event != nullptr; next_event = reader_->peek_event()) {
    const bool is_fork = next_event->kind == client::event_kind::fork;
    deliver_event(*next_event);
    if (draw_fault(is_fork ? 3 : events_per_crash_)) return crash_process();
    reader_->consume_event();
  }
  if (is_api_client_) store_cursor(reader_->get_cursor());
  record_progress();
}

void simulated_consumer::deliver_event(const client::event& next_event) {
  checker_->apply_cursor(reader_->get_cursor());
  if (next_event.kind == client::event_kind::fork) {
    environment_.record_coverage("fork event by cursor");
    if (next_event.json.contains("cause") && !has_raced_) check_restart_fork(next_event.block_num);
    checker_->apply_fork(next_event.block_num);
  } else {
    checker_->apply_event(next_event.json);
  }
  store_cursor(reader_->get_next_cursor());
}

void simulated_consumer::check_restart_fork(std::uint32_t last_valid_block) {
  const auto& position = reader_->get_cursor();
  const auto* const anchor = position.block_id ? environment_.blocks.get_block(*position.block_id) : nullptr;
  if (anchor != nullptr && !is_on_branch(anchor, find_index_tip(environment_))) return;
  // The cursor of a fork event names only the replacement block. Redis has no id for an older final block without
  // events.
  if (anchor != nullptr && anchor->events.empty() && anchor->position.num < redis_.checkpoint->irreversible)
    return environment_.record_coverage("rollback of an unverifiable fork cursor");
  fail_simulation("a restart fork to block {} has changed no block of the consumer", last_valid_block);
}

void simulated_consumer::store_cursor(const client::chain_cursor& position) {
  stored_cursor_ = client::format_cursor(position);
  checker_->apply_cursor(position);
}

void simulated_consumer::record_progress() {
  if (!is_durable_) return;
  unsaved_progress_ = {
      .bookmark = {.cursor = client::format_cursor(reader_->get_cursor()), .delivered_cursor = stored_cursor_},
      .needed = reader_->get_retention()};
}

void simulated_consumer::save_progress() {
  const auto progress = std::exchange(unsaved_progress_, std::nullopt);
  if (!progress) return;
  if (redis_restart_count_ != environment_.redis_restart_count)
    throw operation_error{error_kind::redis_unreachable, "connection reset"};
  const auto current = reader_->get_retention();
  auto& group_position = redis_.stream.groups[name_];
  if (current && progress->needed && progress->needed->resolution == current->resolution)
    group_position = progress->needed->after_id;
  environment_.subscriptions.try_emplace(name_);
  redis_.bookmarks[name_] = progress->bookmark;
  if (current && current->held_until_block)
    redis_.holds[name_] = std::to_string(*current->held_until_block);
  else if (mode_ == client::finality::irreversible)
    redis_.holds[name_] = "irreversible";
  else
    redis_.holds.erase(name_);
  environment_.has_had_hold |= redis_.holds.contains(name_);

  const auto& stream = redis_.stream;
  has_retained_position_ |= stream.removed_count == 0 || stream.entries[stream.removed_count - 1]->id <= group_position;
}

void simulated_consumer::handle_error(const operation_error& error) {
  if (error.kind == error_kind::cursor_expired) return check_expiry(error);
  if (error.kind != error_kind::redis_unreachable)
    fail_simulation("{}: {}: {}", describe_state(), get_error_code(error.kind), error.message);
  if (!is_api_client_ || !checker_) return crash_process();
  reader_->disconnect();
  redis_restart_count_ = environment_.redis_restart_count;
}

void simulated_consumer::check_expiry(const operation_error& error) {
  const auto cause = find_expiry_cause(environment_, reader_->get_cursor());
  if (cause.empty()) fail_simulation("{}: Redis has the data to resume, but: {}", describe_state(), error.message);
  environment_.record_coverage(cause);
  has_expired_ = true;
  if (!is_durable_) return;
  if (cause.ends_with("not indexed"))
    return environment_.record_coverage(reader_->get_cursor().block_id ? "durable expiry: new index begins later"
                                                                       : "durable expiry: start block not indexed");
  if (!has_retained_position_)
    return environment_.record_coverage(start_.from == client::start_point::origin::block
                                            ? "durable expiry: start block trimmed"
                                            : "durable expiry: trimmed before the group was created");
  if (!environment_.subscriptions.at(name_).was_unprotected)
    fail_simulation("{}: the group did not prevent this ({}): {}", describe_state(), cause, error.message);
  environment_.record_coverage("durable expiry: trimmed after Redis lost the group");
}

bool simulated_consumer::has_converged() const {
  if (!reader_ || reader_->get_status() != client::cursor_reader::status::idle) return false;
  // After a restore, an index that ends at `stop.after` may never become as final as it has been.
  const auto& position = reader_->get_cursor();
  if (environment_.identity.range.stop_after && position.irreversible_block > redis_.checkpoint->irreversible)
    return true;
  return checker_->has_all_events();
}

std::string simulated_consumer::describe_state() const {
  const auto position = reader_ ? reader_->get_cursor() : client::chain_cursor{};
  return fmt::format("consumer {} (finality {}{}) at {}block {}, start_block {}, irreversible_block {}", name_,
                     mode_ == client::finality::head ? "head" : "irreversible", is_durable_ ? ", durable" : "",
                     position.is_fork ? "a fork to " : "", position.block_num, position.start_block,
                     position.irreversible_block);
}

}  // namespace windlass::test
