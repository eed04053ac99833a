// The man page and the shell completion, made from the commands' own definitions so that they cannot drift.
#include "tools/windlass/command_line.hpp"

namespace windlass::tools {
namespace {

constexpr std::string_view manual_page = R"(.TH WINDLASS 1 "" "{version}" "User Commands"
.SH NAME
windlass \- index an Antelope chain into a Redis stream
.SH SYNOPSIS
.B windlass
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
{description}
Each command takes \fB\-\-help\fR.
.SH COMMANDS
{commands}.SH EXIT STATUS
0 is success, and 1 any failure but these:
{statuses}.SH FILES
.TP
.I /etc/windlass/windlass.yaml
The settings of windlass.service.
.TP
.I /usr/share/windlass/
Example settings, and alert rules for Prometheus.
.TP
.I /usr/share/doc/windlass/
The manual, a topic a page.
)";

// Where it offers nothing, as for an option's value, the shell completes file names.
constexpr std::string_view completion_script = R"(# Made by "windlass completion".
_windlass() {{
  local words
  case "windlass ${{COMP_WORDS[*]:1:COMP_CWORD-1}} " in
{cases}  esac
  COMPREPLY=($(compgen -W "$words" -- "${{COMP_WORDS[COMP_CWORD]}}"))
}}
complete -o default -F _windlass windlass
)";

std::vector<const CLI::App*> commands_below(const CLI::App& parent) {
  return parent.get_subcommands([](const CLI::App*) { return true; });
}

/// Every command with the words that lead to it, each after those below it.
void visit(const CLI::App& command, const std::string& path,
           const std::function<void(const CLI::App&, const std::string&)>& visitor) {
  for (const auto* const below : commands_below(command)) visit(*below, path + ' ' + below->get_name(), visitor);
  visitor(command, path);
}

std::string roff(std::string_view text) {
  std::string escaped = R"(\&)";  // A line that began with a dot would be a request.
  for (const char c : text) escaped += c == '\\' ? R"(\e)" : c == '-' ? R"(\-)" : std::string{c};
  return escaped;
}

std::string describe(const CLI::Option& option) {
  const bool takes_value = option.nonpositional() && option.get_items_expected_max() > 0;
  auto text = option.get_description();
  if (!option.get_default_str().empty() && takes_value) text += " (default: " + option.get_default_str() + ')';
  if (!option.get_envname().empty()) text += " (or $" + option.get_envname() + ')';
  if (option.get_required()) text += text.empty() ? "Required" : " (required)";
  return fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(option.get_name(!option.nonpositional(), true)),
                     roff(takes_value ? option.get_type_name() : ""), roff(text));
}

void print_manual(const CLI::App& app) {
  std::string commands;
  visit(app, app.get_name(), [&](const CLI::App& command, const std::string& path) {
    if (!commands_below(command).empty()) return;
    const auto* const parent = command.get_parent();
    const auto subject = parent == &app ? "" : command.get_group() + ": ";
    commands += fmt::format(".SS {}\n{}.\n", roff(path), roff(subject + command.get_description()));
    for (const auto* const option : command.get_options())
      if (option != command.get_help_ptr()) commands += describe(*option);
  });
  std::string statuses;
  for (const auto code : {error_kind::literal_password, error_kind::wrong_chain, error_kind::wrong_environment,
                          error_kind::no_common_anchor, error_kind::finality_violated})
    statuses += fmt::format(".TP\n.B {}\n{}\n", get_exit_status(code), roff(get_error_code(code)));
  print(fmt::format(manual_page, fmt::arg("version", app.version()),
                    fmt::arg("description", roff(app.get_description())), fmt::arg("commands", commands),
                    fmt::arg("statuses", statuses)));
}

void print_completion(const CLI::App& app) {
  std::string cases;
  visit(app, app.get_name(), [&](const CLI::App& command, const std::string& path) {
    std::string words;
    for (const auto* const below : commands_below(command)) words += ' ' + below->get_name();
    const bool takes_files = words.empty();
    for (const auto* const option : command.get_options())
      for (const auto& flag : option->get_lnames()) words += " --" + flag;
    cases += fmt::format("    '{} '*) {}words='{}' ;;\n", path,
                         takes_files ? "[[ ${COMP_WORDS[COMP_CWORD]} == -* ]] && " : "", words.substr(1));
  });
  print(fmt::format(completion_script, fmt::arg("cases", cases)));
}

}  // namespace

void add_manual_commands(CLI::App& app) {
  const std::string group = "Help";
  app.add_subcommand("manual", "Print the man page")->group(group)->callback([&] { print_manual(app); });
  app.add_subcommand("completion", "Print a completion script for bash")->group(group)->callback([&] {
    print_completion(app);
  });
}

}  // namespace windlass::tools
