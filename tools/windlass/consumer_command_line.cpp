#include "tools/windlass/command_line.hpp"
#include "tools/windlass/consumer_commands.hpp"

namespace windlass::tools {
namespace {

const CLI::Range at_least_one{std::int64_t{1}, std::int64_t{UINT32_MAX}, "N"};

CLI::Option* add_sub_id_option(CLI::App* command, std::string& id) {
  return command->add_option("--sub-id", id, "The subscription id")->type_name("ID");
}

void add_reading_options(CLI::App* command, tail_options& options, const std::string& from_help) {
  add_index_options(command, options.index);
  command->add_option("--from", options.from, from_help)->type_name("BLOCK|oldest|latest");
  command
      ->add_option(
          "--filter", options.filters,
          "Such as kind=action,account=eosio.token,data.to=bob. If repeated, any one must match; forks always match")
      ->allow_extra_args(false)
      ->type_name("FIELD=VALUE,...");
  command
      ->add_option("--finality", options.finality,
                   "With irreversible, only the events of final blocks, and no fork events. Default: head")
      ->type_name("head|irreversible");
  command->add_flag("--no-follow", options.no_follow, "Exit at the end of the stream");
}

void add_reading_commands(CLI::App& app) {
  const auto [tail_command, tail_args] =
      add_command(app, "Consuming", "tail", "Print events as JSON lines, without a subscription", run_tail);
  add_reading_options(tail_command, *tail_args, "Default: latest, or oldest with --no-follow");
  tail_command->add_flag("--with-cursors", tail_args->with_cursors, "Add the position after each event to its JSON");
  tail_command
      ->add_option("--cursor", tail_args->cursor, "Print exactly the events after this position. Overrides --from")
      ->type_name("CURSOR");

  const auto [command, options] = add_command(
      app, "Consuming", "subscribe", "Consume durably, to standard output or through a program", run_subscribe);
  add_reading_options(
      command, *options,
      "Where a new subscription starts. Default: oldest for a stream's first subscription, otherwise latest");
  add_sub_id_option(command, options->sub_id)->required();
  command->add_flag("--with-cursors", options->with_cursors,
                    "Deliver exactly once: add a cursor to each event, and resume from the one that PROGRAM or the "
                    "output file has stored");
  command
      ->add_option("--max-attempts", options->max_attempts,
                   "Failed attempts before an event becomes a dead letter. Default: 3")
      ->check(at_least_one);
  command->add_option("--retry-pause-ms", options->retry_pause_ms,
                      "Delay before the first retry; doubles with each retry. Default: 1000");
  command
      ->add_option("--handler-timeout-ms", options->handler_timeout_ms,
                   "The handler's timeout per event. Default: 60000")
      ->check(at_least_one);
  command->add_option("--lock-timeout-ms", options->lock_timeout_ms,
                      "Fail after waiting this long for the subscription's lock");
  command->add_option("--metrics-port", options->metrics_port, "Serve /metrics on this port");
  auto* const program =
      command->add_option("PROGRAM", options->handler,
                          "After --: runs for each event with its JSON on standard input. Exit status "
                          "0 accepts the event, and 75 retries it without limit");
  command
      ->add_flag(
          "--long-running", options->long_running,
          "Start PROGRAM once. It reads JSON lines, and replies to each with ack, fail or retry and the event_id")
      ->needs(program);
  command
      ->add_flag("--ack-on-write", options->ack_on_write,
                 "Acknowledge events as soon as they are written, although a pipe, socket or page cache can lose them")
      ->excludes(program);
}

std::pair<CLI::App*, admin_options*> add_admin_command(CLI::App& app, const std::string& command_name,
                                                       const std::string& description,
                                                       void (*run)(const admin_options&)) {
  const auto [command, options] = add_command(app, "Subscriptions", command_name, description, run);
  add_index_options(command, options->index);
  if (command_name.starts_with("list-"))
    command->add_flag("--json", options->json, "Print JSON");
  else
    command->add_flag("--dry-run", options->dry_run, "Print the effect without changing anything");
  return {command, options};
}

void add_subscription_commands(CLI::App& app) {
  add_admin_command(app, "list-subscriptions", "List subscriptions with their lag", list_subscriptions);

  const auto [reset_command, reset_args] =
      add_admin_command(app, "reset-subscription", "Move a subscription to a block", reset_subscription);
  add_sub_id_option(reset_command, reset_args->sub_id)->required();
  reset_command
      ->add_option("--to-block", reset_args->to_block,
                   "0 is the oldest retained entry, and latest is the end of the stream")
      ->required()
      ->type_name("BLOCK|latest");

  const auto [delete_command, delete_args] = add_admin_command(
      app, "delete-subscription", "Remove a subscription, so that it no longer prevents trimming", delete_subscription);
  add_sub_id_option(delete_command, delete_args->sub_id)->required();
  delete_command->add_flag("--with-dead-letters", delete_args->with_dead_letters, "Remove its dead letters too");
}

void add_dead_letter_commands(CLI::App& app) {
  const auto [list_command, list_args] = add_admin_command(
      app, "list-dead-letters", "List the events that a subscription failed to process", list_dead_letters);
  list_command->add_flag("--all", list_args->all, "List the dead letters of every subscription")
      ->excludes(add_sub_id_option(list_command, list_args->sub_id));
  list_command->add_option("--limit", list_args->limit, "Maximum entries per subscription. Default: 100")
      ->check(at_least_one);
  list_command->add_option("--from", list_args->from, "The first entry to list")->type_name("ENTRY_ID");

  const auto [replay_command, replay_args] =
      add_admin_command(app, "replay-dead-letter", "Send dead letters to their subscription again", replay_dead_letter);
  add_sub_id_option(replay_command, replay_args->sub_id)->required();
  replay_command->add_flag("--all", replay_args->all, "Replay every dead letter of the subscription")
      ->excludes(
          replay_command->add_option("--event-id", replay_args->event_id, "The event to replay")->type_name("ID"));
  replay_command->add_flag("--through-main-stream", replay_args->through_main_stream,
                           "Required to reach a parser2 client. Every other parser2 client also receives the event");
  replay_command->add_flag(
      "--allow-unverified", replay_args->allow_unverified,
      "Also replay events whose fork history has been trimmed, and which may have been rolled back");
  replay_command->add_flag("--discard-orphaned", replay_args->discard_orphaned,
                           "Delete the dead letters that a fork rolled back");
}

}  // namespace

void add_consumer_commands(CLI::App& app) {
  const auto [command, options] = add_command(app, "Settings", "validate", "Check a settings file", validate_settings);
  command->add_option("FILE", options->file, "The YAML file")->required();
  command->add_flag("--json", options->json, "Print JSON");
  add_reading_commands(app);
  add_subscription_commands(app);
  add_dead_letter_commands(app);
}

}  // namespace windlass::tools
