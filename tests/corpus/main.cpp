// Checks the decoder against a directory of data from public chains and older nodes, which cannot be redistributed.
//
//   windlass-corpus DIRECTORY
//
//   abis/NAME.abi.bin    packed ABIs
//   vectors.jsonl        payloads: abi, kind, name, hex, and the json that wharfkit produces
//   handshakes/*.json    named for the node version that sends them
//   ship/frame-*.bin     complete blocks results
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/abi/json_writer.hpp"
#include "runtime/abi/renderer.hpp"
#include "runtime/base/log.hpp"
#include "tests/support/decoding.hpp"
#include "tests/support/process.hpp"

namespace windlass::test {
namespace {

using json = nlohmann::ordered_json;
using std::filesystem::path;

std::set<path> list_files(const path& directory, std::string_view prefix) {
  std::set<path> files;
  for (const auto& entry : std::filesystem::directory_iterator{directory})
    if (entry.path().filename().string().starts_with(prefix)) files.insert(entry);
  require(!files.empty(), "the directory has files to check", directory.string());
  return files;
}

void check_test_vector(const path& directory, const json& test_vector) {
  const auto packed = read_file(directory / "abis" / (test_vector["abi"].get<std::string>() + ".abi.bin"));
  auto parts = abi::unpack_definition(packed).value();
  const std::string type_name = test_vector["name"];
  if (test_vector["kind"] == "type") parts.actions = {{name{}, type_name}};
  const auto key = test_vector["kind"] == "type" ? name{} : parse_name(type_name).value();
  const abi::compiled_abi compiled{parts};
  const auto* const type =
      test_vector["kind"] == "table" ? compiled.find_table_type(key) : compiled.find_action_type(key);
  require(type != nullptr, "the ABI has the type", test_vector.dump());
  buffer out;
  const auto result = abi::renderer<abi::json_writer>{out}.render_payload(
      compiled, *type, decode_hex(test_vector["hex"].get<std::string>()));
  require(result == (test_vector.contains("trailing") ? abi::render_status::inexact : abi::render_status::exact),
          "a payload decodes", test_vector.dump());
  require(json::parse(out.view()) == test_vector["json"], "a value equals the output of wharfkit", out.view());
}

void check_test_vectors(const path& directory) {
  const auto vectors = split_lines(read_file(directory / "vectors.jsonl"));
  require(!vectors.empty(), "vectors.jsonl is not empty");
  for (const auto& line : vectors) check_test_vector(directory, json::parse(line));
  fmt::print("{} payloads have the expected values\n", vectors.size());
}

void check_handshakes(const path& directory) {
  for (const auto& file : list_files(directory / "handshakes", "")) {
    const auto version = file.stem().string();
    const auto result = try_invoke([&] { const ship::protocol parsed{read_file(file)}; });
    // EOSIO 1.8 uses the same layouts as 2.0.
    const bool is_supported = !version.starts_with("eosio-1.5") && !version.starts_with("eosio-2.1");
    require(is_supported ? result.has_value() : has_error(result, error_kind::unsupported_protocol),
            "known protocols are accepted and others are rejected",
            version + ' ' + (result ? "" : result.error().message));
    fmt::print("{}: {}\n", version, is_supported ? "accepted" : result.error().message);
  }
}

void check_frames(const path& directory) {
  for (const auto& file : list_files(directory / "ship", "frame-")) {
    const auto label = file.stem().string();
    const auto* const version = label.contains("eosio2.0") ? "eosio-2.0.0.json" : "leap-3.1.0.json";
    const dual_format_decoder decoders{{.handshake = read_file(directory / "handshakes" / version)}};
    const auto bytes = read_file(file);
    ship::message_reader result{ship::make_memory_source(bytes)};
    result.read_varuint();
    result_decoder frame_decoder{decoders, {}};
    frame_decoder.process_result(result);
    require(frame_decoder.events.empty() == label.ends_with("empty"),
            "a frame has events unless its name ends with 'empty'", label);
    for (const auto& event : frame_decoder.events)
      require(get_json_text(event, "/kind") != R"("native-delta")" || get_json_text(event, "/raw_hex") == "absent",
              "a native row decodes exactly", event);
    fmt::print("{}: {} events\n", label, frame_decoder.events.size());
  }
}

}  // namespace
}  // namespace windlass::test

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only std::bad_alloc can escape.
  using namespace windlass;
  log::configure({.threshold = log::level::error});
  const auto result = try_invoke([&] {
    test::require(argc == 2, "the only argument is the corpus directory");
    test::check_test_vectors(argv[1]);
    test::check_handshakes(argv[1]);
    test::check_frames(argv[1]);
  });
  if (!result) fmt::print(stderr, "{}\n", result.error().message);
  return !result ? 1 : 0;
}
