// The windlass command. Each command is a plain function that returns on success and throws on failure.
#include <csignal>

#include "runtime/base/exit.hpp"
#include "runtime/base/heap.hpp"
#include "tools/windlass/command_line.hpp"

namespace windlass::tools {
namespace {

int run_command_line(int argc, char** argv) {
  CLI::App app{"Reads an Antelope node's State History, and commits decoded events to a Redis stream exactly once.",
               "windlass"};
  app.set_version_flag("--version", "windlass " WINDLASS_VERSION);
  app.require_subcommand(1);
  app.get_formatter()->column_width(24);
  add_indexer_commands(app);
  add_consumer_commands(app);
  add_manual_commands(app);

  int exit_status = 0;
  const auto result = try_invoke([&] {
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      exit_status = app.exit(error) == 0 ? 0 : 1;
    }
    flush_output();
  });
  if (!result) exit_status = get_exit_status(result.error().kind);
  write_final_output(result, exit_status);
  return exit_status;
}

}  // namespace
}  // namespace windlass::tools

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only std::bad_alloc can escape.
  windlass::configure_allocator();
  return windlass::tools::run_command_line(argc, argv);
}
