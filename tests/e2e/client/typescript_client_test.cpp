// Runs the tests in runtime/client/typescript/test against the installed package and `windlass serve`.
#define CAF_SUITE typescript_client
#include "tests/support/indexer_fixture.hpp"
#include "tests/support/npm_project.hpp"
#include "tests/support/test.hpp"

using namespace windlass;
using namespace windlass::test;

CAF_TEST(the installed package passes its tests) {
  const npm_project project;
  const auto package_path = get_source_path(typescript_client_path);
  std::filesystem::copy(package_path + "/test", project.get_path("test"));

  indexer_fixture fixture;
  // The tests compare what they receive with the whole stream.
  fixture.settings["xtrim.enabled"] = "false";
  fixture.settings["publish.blockEvents"] = "true";
  fixture.produce_blocks(60);
  const auto indexer = fixture.start_indexer();
  CAF_REQUIRE(fixture.wait_for_block());
  CAF_REQUIRE_EQUAL(fixture.run_command({"backfill", "--from", "1", "--to", "50", "--job", "history"}).status, 0);

  process tests{
      {"node", "--test", "--test-reporter=tap", "--test-timeout=60000", "--test-concurrency=2",
       project.get_path("test/*.test.ts")},
      {"TEST_WINDLASS=" + get_program_path("windlass"), "TEST_CONFIG=" + fixture.write_config(),
       "TEST_PLAYWRIGHT=" + get_source_path("tests/js/node_modules/playwright-core"),
       "TEST_FIXTURES=" + get_source_path("tests/fixtures"), "TEST_TSC=" + package_path + "/node_modules/.bin/tsc",
       fmt::format("TEST_PORTS={},{},{},{}", find_free_port(), find_free_port(), find_free_port(), find_free_port())}};
  const auto deadline = steady::now() + 3 * test_timeout;
  while (tests.wait_for_exit(milliseconds{40}) < 0 && steady::now() < deadline) fixture.produce_blocks(1);
  const auto report = tests.get_output();
  CAF_CHECK_EQUAL(tests.wait_for_exit(milliseconds{0}) == 0 ? "" : report, "");
  CAF_CHECK(report.contains("\n# pass ") && !report.contains("\n# pass 0\n"));
}
