// The list-subscriptions, reset-subscription and delete-subscription commands.
#include "runtime/client/dead_letters.hpp"
#include "runtime/client/registration.hpp"
#include "runtime/client/subscription_admin.hpp"
#include "tools/windlass/consumer_commands.hpp"
#include "tools/windlass/listing.hpp"

namespace windlass::tools {
namespace {

[[noreturn]] void throw_not_found(const client::subscription& subscription, std::string_view object_type) {
  throw operation_error{error_kind::refused, "there is no {} named {}; list-subscriptions shows the existing ones",
                        object_type, escape_unprintable(subscription.id)};
}

void throw_if_locked(const client::subscription& subscription, const std::optional<std::string>& holder) {
  if (holder)
    throw operation_error{error_kind::refused, "{} is being consumed by {}; stop that client and its standbys first",
                          escape_unprintable(subscription.id), escape_unprintable(*holder)};
}

}  // namespace

void list_subscriptions(const admin_options& options) {
  opened_index index{options.index};
  auto registrations = client::read_registrations(index.redis, index.keys);
  std::map<std::string, std::optional<redis::group_info>> groups;
  for (auto& group : client::read_subscription_groups(index.redis, index.keys)) {
    registrations.try_emplace(group.name);  // An unregistered group also prevents trimming.
    groups[group.name] = group;
  }

  json_array_printer items;
  std::vector<std::vector<std::string>> rows{{"SUB ID", "FILTERS", "PENDING", "LAG", "LAST DELIVERED", "START FROM"}};
  for (const auto& [id, record] : registrations) {
    const auto& group = groups[id];
    const auto last_delivered = group ? group->last_delivered_id : "not started";
    if (options.json) {
      items.print_item({{"subId", id},
                        {"filters", parse_json_or_string(record.filters_json)},
                        {"startFrom", record.start_from},
                        {"registeredAt", record.registered_at},
                        {"pending", group ? json_value(group->pending_count) : json_value(nullptr)},
                        {"lag", group && group->lag ? json_value(*group->lag) : json_value(nullptr)},
                        {"lastDeliveredId", last_delivered}});
      continue;
    }
    const std::string unknown = "-";
    const auto pending = group ? std::to_string(group->pending_count) : unknown;
    const auto lag = group && group->lag ? std::to_string(*group->lag) : unknown;
    rows.push_back({id, record.filters_text, pending, lag, last_delivered,
                    record.start_from.empty() ? unknown : record.start_from});
  }
  if (options.json) return items.finish();
  if (registrations.empty())
    print_line("There are no subscriptions.");
  else
    print_columns(std::move(rows));
}

void reset_subscription(const admin_options& options) {
  const auto start = client::parse_start_point(options.to_block, "--to-block");
  opened_index index{options.index};
  const client::subscription subscription{index.keys, options.sub_id};
  const auto group = client::find_subscription_group(index.redis, subscription);
  if (!group) throw_not_found(subscription, "group");
  const auto position = client::reset_group_position(index.redis, subscription, start, options.dry_run);

  print_line("{} {} from entry {} to entry {}; it resumes after that entry, {}.",
             options.dry_run ? "Would move" : "Moved", subscription.id, group->last_delivered_id, position.after_id,
             client::describe_position(index.redis, index.keys, position));
  if (group->pending_count > 0)
    print_line("Warning: its {} pending entries {} pending. Only those after the new position are delivered again.",
               group->pending_count, options.dry_run ? "would no longer be" : "are no longer");
}

void delete_subscription(const admin_options& options) {
  opened_index index{options.index};
  auto& redis = index.redis;
  const client::subscription subscription{index.keys, options.sub_id};
  const auto group = client::find_subscription_group(redis, subscription);
  const auto dead_letter_count = client::count_dead_letters(redis, subscription);
  const auto replay_count = client::count_replays(redis, subscription);
  const bool is_registered = client::is_registered(redis, subscription);
  if (!group && !is_registered && !(options.with_dead_letters && dead_letter_count + replay_count > 0))
    throw_not_found(subscription, "subscription");
  if (replay_count > 0 && !options.with_dead_letters)
    throw operation_error{error_kind::refused,
                          "{} replayed dead letters are still queued for {}; --with-dead-letters removes them too",
                          replay_count, escape_unprintable(subscription.id)};

  const auto lock_holder = options.dry_run
                               ? client::read_lock_holder(redis, subscription)
                               : client::try_delete_subscription(redis, subscription, options.with_dead_letters);
  throw_if_locked(subscription, lock_holder);

  print_line("{} {}, with {} pending entries.", options.dry_run ? "Would delete" : "Deleted", subscription.id,
             group ? group->pending_count : 0);
  if (dead_letter_count + replay_count > 0)
    print_line(
        "Its {} dead letters {}.", dead_letter_count + replay_count,
        options.with_dead_letters ? "are included in the deletion" : "are kept; --with-dead-letters removes them");
}

}  // namespace windlass::tools
