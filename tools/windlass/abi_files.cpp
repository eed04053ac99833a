// An export is text, with one record per line. docs/history.md describes the format.
#include <filesystem>
#include <fstream>
#include <system_error>

#include "config/loader.hpp"
#include "runtime/base/text.hpp"
#include "runtime/redis/abi_history.hpp"
#include "tools/windlass/abis.hpp"

namespace windlass::tools {
namespace {

constexpr std::string_view file_signature = "windlass-abis";
constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
constexpr std::size_t abis_per_request = 256;

[[noreturn]] void throw_file_error(const std::string& operation, const std::string& path) {
  throw operation_error{error_kind::refused, "cannot {} {}: {}", operation, path,
                        std::generic_category().message(errno)};
}

/// Splits each line of an export into whitespace-separated fields.
class record_reader {
 public:
  explicit record_reader(const std::string& path)
      : path_{path}, file_{path, std::ios::binary}, line_(2 * limits::abi_bytes, '\0') {
    if (!file_) throw_file_error("read", path);
    if (!std::filesystem::is_regular_file(path))  // `import_abis` reads the file twice.
      throw operation_error{error_kind::refused, "{} is not a regular file", path};
  }

  /// Returns false at the end of the file.
  bool read_record() {
    fields.clear();
    while (fields.empty() && !file_.eof()) {
      ++line_number_;
      file_.getline(line_.data(), static_cast<std::streamsize>(line_.size()));
      expect(!file_.fail() || file_.eof(), "a shorter line");
      auto text = std::string_view{line_}.substr(0, line_.find('\0'));
      if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
      for (const auto column : split_text(trim_whitespace(text), '\t'))
        for (const auto field : split_text(column, ' '))
          if (!field.empty()) fields.push_back(field);
    }
    return !fields.empty();
  }

  bool is_record(std::string_view kind, std::size_t value_count) const {
    return fields.size() == 1 + value_count && to_lowercase(fields[0]) == kind;
  }
  std::uint32_t parse_block_num(std::size_t index) const {
    const auto block_num = parse_number<std::uint32_t>(fields[index]).value_or(0);
    expect(block_num > 0 && block_num < UINT32_MAX, "a block number");
    return block_num;
  }

  void expect(bool condition, std::string_view expected) const {
    if (!condition)
      throw operation_error{error_kind::refused, "{}, line {}: expected {}", path_, line_number_, expected};
  }
  template <class T>
  T expect(const std::optional<T>& value, std::string_view expected) const {
    expect(value.has_value(), expected);
    return value.value_or(T{});
  }

  std::vector<std::string_view> fields;

 private:
  const std::string& path_;
  std::ifstream file_;
  std::string line_;
  std::size_t line_number_ = 0;
};

struct export_contents {
  digest chain_id{};
  std::string environment;
  std::vector<redis::covered_range> ranges;
  std::vector<redis::stored_version> versions;
};

/// Checks the whole file, and calls `store_abi` with the bytes of each ABI.
export_contents read_export(const std::string& path, const std::function<void(const model::abi_blob&)>& store_abi) {
  record_reader reader{path};
  reader.expect(reader.read_record() && reader.is_record(file_signature, 3),
                "the first line of a file that 'windlass abi export' wrote");
  reader.expect(reader.fields[1] == "1", "format 1, the only format that this release reads");
  export_contents contents{reader.expect(parse_digest(reader.fields[2]), "a chain id"),
                           reader.expect(parse_hex(reader.fields[3].substr(1)), "an environment")};
  std::set<digest> hashes{model::no_abi};
  while (reader.read_record() && !reader.is_record("end", 0)) {
    if (reader.is_record("abi", 1)) {
      const auto packed = reader.expect(parse_base64(reader.fields[1]), "base64");
      const auto hash = compute_sha256(packed);
      hashes.insert(hash);
      store_abi({hash, packed});
    } else if (reader.is_record("range", 3)) {
      const auto origin = to_lowercase(reader.fields[3]);
      reader.expect(origin == "whole" || origin == "part", "whole or part");
      reader.expect(reader.parse_block_num(1) <= reader.parse_block_num(2),
                    "a range whose first block is not after its last block");
      contents.ranges.push_back({.first_block = reader.parse_block_num(1),
                                 .last_block = reader.parse_block_num(2),
                                 .starts_with_snapshot = origin == "whole"});
    } else {
      reader.expect(reader.is_record("version", 3), "abi, range or version");
      auto& version = contents.versions.emplace_back(redis::stored_version{
          reader.expect(parse_name(to_lowercase(reader.fields[1])), "an account"), reader.parse_block_num(2)});
      if (const auto hash = to_lowercase(reader.fields[3]); hash != "pruned")
        version.hash = hash == "none" ? model::no_abi : reader.expect(parse_digest(hash), "a hash");
      reader.expect(hashes.contains(version.hash.value_or(model::no_abi)), "the hash of an ABI on an earlier line");
      reader.expect(!contents.ranges.empty() && contents.ranges.back().first_block <= version.block_num &&
                        version.block_num <= contents.ranges.back().last_block,
                    "a block within the preceding range");
    }
  }
  reader.expect(reader.is_record("end", 0), "the end record: the file is truncated");
  reader.expect(!reader.read_record(), "nothing after the end record");
  return contents;
}

}  // namespace

void export_abis(const transfer_options& options) {
  opened_index index{options};
  const auto& environment = index.settings.chain.environment_id;
  const redis::abi_history history{index.redis, index.keys, environment, true};
  const auto ranges = history.get_ranges();
  if (ranges.empty())
    throw operation_error{error_kind::refused, "there is no ABI history of irreversible blocks to export"};

  std::string records;
  std::set<digest> used_hashes;
  std::size_t version_count = 0;
  std::set<name> pruned_accounts;
  for (const auto& range : ranges) {
    records += fmt::format("range {} {} {}\n", range.first_block, range.last_block,
                           range.starts_with_snapshot ? "whole" : "part");
    for (const auto& version : history.read_range_versions(range)) {
      auto text = version.format_member();
      std::ranges::replace(text, ':', ' ');
      records += "version " + text + '\n';
      used_hashes.insert(version.hash.value_or(model::no_abi));
      if (!version.hash) pruned_accounts.insert(version.account);
      ++version_count;
    }
  }
  used_hashes.erase(model::no_abi);

  std::ofstream file{options.file, std::ios::binary};
  file << fmt::format("{} 1 {} x{}\n", file_signature, index.keys.chain_id_hex, to_hex(environment));
  const std::vector<digest> hashes{std::from_range, used_hashes};
  for (std::size_t offset = 0; offset < hashes.size() && file; offset += abis_per_request)
    for (const auto& abi :
         redis::read_blobs(index.redis, index.keys,
                           std::span{hashes}.subspan(offset, std::min(abis_per_request, hashes.size() - offset))))
      file << "abi " << to_base64(abi->packed) << '\n';
  file << records << "end\n" << std::flush;
  if (!file) throw_file_error("write", options.file);
  print(fmt::format("Wrote {} versions of {} ABIs, for blocks {} to {}.\n", version_count, hashes.size(),
                    ranges.front().first_block, ranges.back().last_block));
  if (!pruned_accounts.empty())
    print(fmt::format(
        "The history of {} accounts is incomplete: versions were pruned. 'windlass abi scan' restores them.\n",
        pruned_accounts.size()));
}

void import_abis(const transfer_options& options) {
  const auto settings = config::load_settings(options.config);
  // The first pass only validates, so that nothing is stored from an invalid file.
  const auto contents = read_export(options.file, [](const model::abi_blob&) {});
  if (settings.chain.id.value_or(contents.chain_id) != contents.chain_id)
    throw operation_error{error_kind::wrong_chain, "{} belongs to chain {}, which differs from chain.id", options.file,
                          to_hex(contents.chain_id)};
  if (settings.chain.environment_id != contents.environment)
    throw operation_error{error_kind::wrong_environment,
                          "{} belongs to environment '{}', which differs from chain.environmentId", options.file,
                          contents.environment};

  redis::connection redis{settings.redis};
  const redis::key_set keys{settings.redis.key_prefix, contents.chain_id};
  if (const auto chains = redis::find_indexed_chains(redis, settings.redis.key_prefix);
      !settings.chain.id && !chains.empty() && !std::ranges::contains(chains, contents.chain_id))
    throw operation_error{error_kind::wrong_chain,
                          "{} belongs to chain {}, but this Redis stores chain {}. Set chain.id to add a second chain",
                          options.file, keys.chain_id_hex, to_hex(chains.front())};
  redis::blob_writer writer{redis, keys};
  read_export(options.file, [&](const model::abi_blob& abi) { writer.add_blob(abi); });
  writer.flush();
  redis::abi_history{redis, keys, contents.environment, false}.import_versions(contents.versions, contents.ranges);
  print(fmt::format("Imported {} versions for chain {}.\n", contents.versions.size(), keys.chain_id_hex));
}

}  // namespace windlass::tools
