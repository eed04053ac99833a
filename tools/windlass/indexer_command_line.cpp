#include "tools/windlass/abis.hpp"
#include "tools/windlass/captures.hpp"
#include "tools/windlass/command_line.hpp"
#include "tools/windlass/indexing.hpp"
#include "tools/windlass/recovery.hpp"
#include "tools/windlass/serve.hpp"

namespace windlass::tools {
namespace {

CLI::Option* add_block_option(CLI::App* command, const std::string& flag, std::uint32_t& block,
                              const std::string& description) {
  return command->add_option(flag, block, description)
      ->type_name("BLOCK")
      ->check(CLI::Range(1U, UINT32_MAX - 2 - std::uint32_t{limits::confirmations}).description(""));
}

void add_caf_option(CLI::App* command, actors::caf_options& options) {
  command->add_option("--caf", options, "A CAF option: dump-config, long-help, KEY=VALUE")
      ->type_name("OPTION")
      ->allow_extra_args(false);
}

void add_indexing_commands(CLI::App& app) {
  const std::string group = "Indexing";
  const auto [start_command, start_args] =
      add_command(app, group, "start", "Index the chain into Redis", start_indexer);
  add_config_option(start_command, start_args->config);
  start_command->add_flag("--change-filter", start_args->change_filter,
                          "Allow running as the standby of a leader that has another filter");
  add_caf_option(start_command, start_args->caf);

  const auto [backfill_command, backfill_args] =
      add_command(app, group, "backfill", "Index irreversible blocks into a separate stream", run_backfill);
  add_config_option(backfill_command, backfill_args->config);
  add_block_option(backfill_command, "--from", backfill_args->from, "The first block")->required();
  add_block_option(backfill_command, "--to", backfill_args->to, "The last block")->required();
  backfill_command
      ->add_option("--job", backfill_args->job, "The name of the job and its stream; an existing job resumes")
      ->required()
      ->type_name("NAME")
      ->check([](const std::string& text) {
        return text.empty() ||
                       text.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-") !=
                           std::string::npos
                   ? "a job name can contain only letters, digits, '.', '_' and '-'"
                   : "";
      });
  add_caf_option(backfill_command, backfill_args->caf);
}

void add_operating_commands(CLI::App& app) {
  const std::string group = "Operating";
  const auto add_report_command = [&](const std::string& command_name, const std::string& description,
                                      void (*run)(const report_options&)) {
    const auto [command, options] = add_command(app, group, command_name, description, run);
    add_index_options(command, *options);
    command->add_flag("--json", options->json, "Print JSON");
    return std::pair{command, options};
  };
  add_report_command("status", "Show the state of an index, as stored in Redis", show_status);
  const auto [journal_command, journal_args] =
      add_report_command("journal", "Show the journal of an index's recovery decisions", show_journal);
  journal_command->add_option("--limit", journal_args->limit, "The number of newest entries to show")
      ->capture_default_str()
      ->type_name("N");
  auto* const recover_command =
      add_report_command("recover", "Show the recovery plan of start without changing anything", show_recovery_plan)
          .first;
  recover_command->add_flag("--plan")->description("Only print the plan; start executes it")->required();
  recover_command->remove_option(recover_command->get_option("--chain-id"));  // The node reports the chain id.

  const auto [reset_command, reset_args] =
      add_command(app, group, "reset", "Drop the checkpoint, and start a new generation", run_reset);
  add_index_options(reset_command, *reset_args);
  reset_command->add_flag("--yes", reset_args->is_confirmed, "Confirm the reset");
  reset_command->add_flag("--dry-run", reset_args->dry_run, "Print the effect without changing anything");
}

void add_serve_command(CLI::App& app) {
  const auto [command, options] = add_command(app, "Consuming", "serve", "Serve the WebSocket API", run_serve);
  add_config_option(command, options->config);
}

void add_cluster_commands(CLI::App& app) {
  const auto add_peer_command = [&](const std::string& command_name, const std::string& description,
                                    const std::string& address_flag, void (*run)(const cluster_options&)) {
    const auto [command, options] = add_command(app, "Cluster", command_name, description, run);
    command->add_option(address_flag, options->address, "The indexer's cluster.listen")
        ->required()
        ->type_name("HOST:PORT");
    command->add_option("--tls-cert", options->tls.cert, "This host's certificate")
        ->type_name("PEM")
        ->envname("WINDLASS_TLS_CERT");
    command->add_option("--tls-key", options->tls.key, "The certificate's private key")
        ->type_name("PEM")
        ->envname("WINDLASS_TLS_KEY");
    command->add_option("--tls-ca", options->tls.ca, "The cluster's CA certificate")
        ->type_name("PEM")
        ->envname("WINDLASS_TLS_CA");
    add_caf_option(command, options->caf);
    return std::pair{command, options};
  };
  const auto decoder_count_range = CLI::Range(0U, std::uint32_t{limits::decoders_per_host}).description("");

  const auto [decoder_command, decoder_args] =
      add_peer_command("decoder", "Run decoders for an indexer", "--join", start_decoder_node);
  decoder_args->decoder_count = std::thread::hardware_concurrency();
  decoder_command->add_option("--actors", decoder_args->decoder_count, "Decoders to run; default: one per core")
      ->type_name("N")
      ->check(decoder_count_range);
  decoder_command->add_option("--name", decoder_args->name, "This node's name in the pool; default: host name and pid")
      ->type_name("NAME");

  const auto [scale_command, scale_args] =
      add_peer_command("scale", "Change the number of decoders while they run", "--node", scale_pool);
  scale_command->add_option("--actors", scale_args->decoder_count, "Decoders to run")
      ->required()
      ->type_name("N")
      ->check(decoder_count_range);
  scale_command->add_option("--member", scale_args->name, "A member of the pool; default: the indexer")
      ->type_name("NAME");

  const auto [inspect_command, inspect_args] =
      add_peer_command("inspect", "Show every actor on every host", "--node", inspect_actors);
  inspect_command->add_option("ACTOR", inspect_args->name, "Show only this actor and its descendants");
  inspect_command->add_flag("--json", inspect_args->json, "Print JSON");
  inspect_command->add_flag("--watch", inspect_args->watch, "Refresh every second");
}

void add_abi_commands(CLI::App& app) {
  const std::string group = "ABI history";
  auto& abi_command =
      *app.add_subcommand("abi", "Scan, show, export or import the ABI history")->group(group)->require_subcommand(1);

  const auto [scan_command, scan_args] =
      add_command(abi_command, group, "scan", "Build the history for a block range, reading only deltas", scan_abis);
  add_config_option(scan_command, scan_args->config);
  add_block_option(scan_command, "--from", scan_args->from, "Default: the node's first block");
  add_block_option(scan_command, "--to", scan_args->to, "Default: the node's last irreversible block");

  const auto add_chain_options = [](CLI::App* command, index_options& index) {
    add_index_options(command, index);
    command->remove_option(command->get_option("--job"));  // All jobs of a chain share one history.
  };
  const auto [show_command, show_args] =
      add_command(abi_command, group, "show", "Print an account's ABI as JSON", show_abi);
  add_chain_options(show_command, *show_args);
  show_command->add_option("ACCOUNT", show_args->account)->required();
  add_block_option(show_command, "--block", show_args->block, "As of the end of this block; default: the newest block");

  const auto [export_command, export_args] =
      add_command(abi_command, group, "export", "Write the history to a file", export_abis);
  add_chain_options(export_command, *export_args);
  export_command->add_option("FILE", export_args->file)->required();

  const auto [import_command, import_args] =
      add_command(abi_command, group, "import", "Add an exported file to the history", import_abis);
  add_config_option(import_command, import_args->config);
  import_command->add_option("FILE", import_args->file)->required();

  const auto [prune_command, prune_args] =
      add_command(app, group, "abi-prune", "Remove old versions of ABIs", prune_abis);
  add_chain_options(prune_command, *prune_args);
  prune_command->add_option("--contract", prune_args->contract, "Prune the ABIs of this account")->type_name("NAME");
  prune_command->add_flag("--all-contracts", prune_args->all_contracts, "Prune the ABIs of every account");
  prune_command
      ->add_option("--older-than", prune_args->older_than, "Prune the versions that are no longer active at this block")
      ->type_name("BLOCK");
  prune_command->add_flag("--dry-run", prune_args->dry_run, "Count the versions without removing them");
}

void add_capture_commands(CLI::App& app) {
  const std::string group = "Captures";
  const auto [decode_command, decode_args] =
      add_command(app, group, "decode", "Print a capture's events as JSON lines", decode_capture);
  decode_command->add_option("CAPTURE", decode_args->capture, "A .ship.gz file")->required();
  decode_command->add_option("-c,--config", decode_args->config, "Apply this file's publish settings")
      ->type_name("FILE");
  decode_command->add_option("--chain-id", decode_args->chain_id, "The chain id, if the node does not report it")
      ->type_name("HEX");

  const auto [replay_command, replay_args] =
      add_command(app, group, "replay", "Serve a capture as a node would", replay_capture);
  replay_command->add_option("CAPTURE", replay_args->capture, "A .ship.gz file")->required();
  replay_command->add_option("--host", replay_args->host, "The address to listen on")->capture_default_str();
  replay_command->add_option("--port", replay_args->port, "The port to listen on; 0 selects a free port")
      ->capture_default_str()
      ->type_name("N");
  replay_command
      ->add_option("--interval", replay_args->interval_ms, "Simulate a live chain with this interval between blocks")
      ->type_name("MS");

  const auto [record_command, record_args] =
      add_command(app, group, "record", "Save a node's traffic as a capture", record_capture);
  record_command->add_option("CAPTURE", record_args->capture, "The .ship.gz file to write")->required();
  record_command->add_option("--url", record_args->url, "The node's State History URL")->type_name("URL");
  record_command->add_option("-c,--config", record_args->config, "Use this file's ship.url instead of --url")
      ->type_name("FILE");
  add_block_option(record_command, "--from", record_args->from, "Default: the node's first block");
  auto* const to_option = add_block_option(record_command, "--to", record_args->to, "Default: the node's head block");
  record_command->add_flag("--follow", record_args->follow, "Continue until interrupted")->excludes(to_option);
}

}  // namespace

void add_indexer_commands(CLI::App& app) {
  add_indexing_commands(app);
  add_operating_commands(app);
  add_cluster_commands(app);
  add_serve_command(app);
  add_abi_commands(app);
  add_capture_commands(app);
}

}  // namespace windlass::tools
