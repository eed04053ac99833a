// The installed programs, service units, manual page and shell completion.
#define CAF_SUITE install
#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

namespace {

/// Returns the bash completions for the last of `words`.
std::string get_completions(const std::string& script, const std::string& words) {
  return run_process(
             {"bash", "-c",
              R"(source "$0"; read -ra COMP_WORDS <<<"$1"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _windlass; echo "${COMPREPLY[*]}")",
              script, words})
      .out;
}

}  // namespace

CAF_TEST(an installation works outside the build directory) {
  const temporary_directory prefix;
  CAF_REQUIRE_EQUAL(run_process({"cmake", "--install", get_program_path(""), "--prefix", prefix.get_path()}).err, "");
  CHECK_CONTAINS(
      run_process({prefix.get_path("bin/windlass"), "decode", get_source_path("tests/fixtures/forks.ship.gz")}).out,
      R"("kind":"fork")");
  CHECK_CONTAINS(run_process({"ldd", prefix.get_path("bin/windlass")}).out, "/lib/windlass/libstdc++.so.6");
  CAF_CHECK_EQUAL(run_process({prefix.get_path("bin/windlass-make-certs"), prefix.get_path("tls"), "indexer"}).status,
                  0);
  CHECK_CONTAINS(read_file(prefix.get_path("share/windlass/prometheus-alerts.yaml")), "WindlassDown");
  CHECK_CONTAINS(read_file(prefix.get_path("lib/systemd/system/windlass-decoder.service")),
                 "\nExecStart=windlass decoder $DECODER_OPTIONS\nRestart");
  CHECK_CONTAINS(read_file(prefix.get_path("lib/systemd/system/windlass.service")),
                 "\nCacheDirectory=windlass\nCacheDirectoryMode=0700\nEnvironment=TMPDIR=%C/windlass\n");

  const auto manual = run_process({"zcat", prefix.get_path("share/man/man1/windlass.1.gz")}).out;
  CHECK_CONTAINS(manual, "windlass abi scan\n");
  CHECK_CONTAINS(manual, R"(\-\-join\fR \fI\&HOST:PORT)");

  const auto script = prefix.get_path("share/bash-completion/completions/windlass");
  CAF_CHECK_EQUAL(get_completions(script, "windlass insp"), "inspect\n");
  CAF_CHECK_EQUAL(get_completions(script, "windlass abi s"), "scan show\n");
  CAF_CHECK_EQUAL(get_completions(script, "windlass abi show alice --b"), "--block\n");
  CAF_CHECK_EQUAL(get_completions(script, "windlass start --config w"), "\n");
}
