#include "tests/support/npm_project.hpp"

#include "runtime/base/error.hpp"

namespace windlass::test {
namespace {

/// Returns the last line of the output.
std::string run_npm(const std::vector<std::string>& arguments, const std::string& cache_directory) {
  std::vector<std::string> command{"npm",     "--offline",    "--no-audit", "--no-update-notifier",
                                   "--cache", cache_directory};
  command.append_range(arguments);
  const auto result = run_process(command);
  if (result.status != 0)
    throw operation_error{error_kind::internal, "npm {} failed: {}{}", arguments.front(), result.out, result.err};
  return split_lines(result.out).back();
}

}  // namespace

npm_project::npm_project() {
  namespace fs = std::filesystem;
  // Packing compiles the package. It runs on a copy, so that concurrent suites do not write the same files.
  const temporary_directory staging;
  const fs::path package_copy = staging.get_path("package");
  fs::create_directory(package_copy);
  for (const auto& entry : fs::directory_iterator{get_source_path(typescript_client_path)}) {
    const auto file_name = entry.path().filename();
    if (file_name == "node_modules")
      fs::create_directory_symlink(entry, package_copy / file_name);
    else if (file_name != "dist")
      fs::copy(entry, package_copy / file_name, fs::copy_options::recursive);
  }
  const auto cache_directory = staging.get_path("cache");
  const auto tarball = run_npm({"pack", package_copy, "--pack-destination", staging.get_path()}, cache_directory);
  write_file("package.json", R"({"private": true, "type": "module"})");
  run_npm({"install", staging.get_path(tarball), "--prefix", get_path()}, cache_directory);
}

}  // namespace windlass::test
