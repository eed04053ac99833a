#include "runtime/abi/compiled_abi.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <vector>

#include "runtime/base/cursor.hpp"
#include "runtime/base/limits.hpp"
#include "runtime/base/text.hpp"

namespace windlass::abi {
namespace {

/// The size in bytes of each section that follows it.
using image_header = std::array<std::size_t, 6>;

const std::map<std::string_view, type_kind>& get_built_in_types() {
  static const std::map<std::string_view, type_kind> types{{"bool", type_kind::boolean},
                                                           {"int8", type_kind::int8},
                                                           {"uint8", type_kind::uint8},
                                                           {"int16", type_kind::int16},
                                                           {"uint16", type_kind::uint16},
                                                           {"int32", type_kind::int32},
                                                           {"uint32", type_kind::uint32},
                                                           {"int64", type_kind::int64},
                                                           {"uint64", type_kind::uint64},
                                                           {"int128", type_kind::int128},
                                                           {"uint128", type_kind::uint128},
                                                           {"varint32", type_kind::varint32},
                                                           {"varuint32", type_kind::varuint32},
                                                           {"float32", type_kind::float32},
                                                           {"float64", type_kind::float64},
                                                           {"float128", type_kind::float128},
                                                           {"time_point", type_kind::time_point},
                                                           {"time_point_sec", type_kind::time_point_sec},
                                                           {"block_timestamp_type", type_kind::block_timestamp},
                                                           {"name", type_kind::name},
                                                           {"bytes", type_kind::bytes},
                                                           {"string", type_kind::string},
                                                           {"checksum160", type_kind::checksum160},
                                                           {"checksum256", type_kind::checksum256},
                                                           {"checksum512", type_kind::checksum512},
                                                           {"public_key", type_kind::public_key},
                                                           {"signature", type_kind::signature},
                                                           {"symbol", type_kind::symbol},
                                                           {"symbol_code", type_kind::symbol_code},
                                                           {"asset", type_kind::asset},
                                                           {"extended_asset", type_kind::extended_asset},
                                                           {"bitset", type_kind::bitset}};
  return types;
}

/// The last definition of a name takes precedence. This file uses ordered maps, because an ABI could contain names
/// whose hashes collide.
template <class Item>
std::map<std::string_view, const Item*> index_by_label(const std::vector<Item>& items) {
  std::map<std::string_view, const Item*> index;
  for (const auto& item : items) index[item.label] = &item;
  return index;
}

}  // namespace

/// Uses a worklist of type names instead of recursion, so that no ABI can exhaust the stack.
class compiled_abi::compiler {
 public:
  explicit compiler(const definition& abi)
      : aliases_{index_by_label(abi.aliases)},
        structs_{index_by_label(abi.structs)},
        variants_{index_by_label(abi.variants)} {
    actions_ = make_roots(abi.actions);
    results_ = make_roots(abi.results);
    tables_ = make_roots(abi.tables);
    while (types_.size() < type_names_.size()) types_.push_back(resolve_type(type_names_[types_.size()]));

    const auto declared_types = types_;
    for (std::size_t i = 0; i < declared_types.size(); ++i)
      types_[i] = remove_indirection(declared_types, declared_types[i]);
    const auto unaliased_types = types_;
    for (auto& entry : types_)
      if (entry.kind == type_kind::structure) entry = resolve_bases(unaliased_types, entry);
    text_.append(text_padding_bytes, '\0');
  }

  std::shared_ptr<const void> make_image() const {
    const auto get_bytes = [](const auto& items) { return std::as_bytes(std::span{items}); };
    const std::array sections{get_bytes(actions_), get_bytes(results_), get_bytes(tables_),
                              get_bytes(types_),   get_bytes(members_), get_bytes(text_)};
    image_header header{};
    std::ranges::transform(sections, header.begin(), std::ranges::size);
    auto image = allocate_image(std::accumulate(header.begin(), header.end(), sizeof header));
    auto* out = std::ranges::copy(get_bytes(header), static_cast<std::byte*>(image.get())).out;
    for (const auto section : sections) out = std::ranges::copy(section, out).out;
    return image;
  }

 private:
  std::vector<root_entry> make_roots(const std::vector<definition::binding>& bindings) {
    std::vector<root_entry> sorted;
    for (auto binding = bindings.rbegin(); binding != bindings.rend(); ++binding)
      sorted.push_back({binding->key, intern_type(binding->type)});
    std::ranges::stable_sort(sorted, {}, &root_entry::key);  // A search finds the last binding of a key.
    return sorted;
  }

  std::uint32_t intern_type(std::string_view type_name) {
    const auto [entry, is_new] = indexes_.try_emplace(type_name, type_names_.size());
    if (is_new) type_names_.push_back(type_name);
    return entry->second;
  }

  /// One name can have hundreds of `?` and `$` suffixes. A type that ends in one has no members to share, so it skips
  /// the map lookup of `intern_type`.
  std::uint32_t add_wrapped_type(std::string_view type_name) {
    if (!type_name.ends_with('?') && !type_name.ends_with('$')) return intern_type(type_name);
    type_names_.push_back(type_name);
    return static_cast<std::uint32_t>(type_names_.size() - 1);
  }

  type resolve_type(std::string_view type_name) {
    if (type_name.size() > limits::type_name_bytes) return make_invalid_type("a type name is too long");
    if (const auto found = get_built_in_types().find(type_name); found != get_built_in_types().end())
      return {.kind = found->second};
    // Each suffix adds a type, so one name can add hundreds of types.
    if (type_names_.size() > 2 * limits::abi_items) return make_invalid_type("the ABI has too many types");
    const auto stem = type_name.substr(0, type_name.size() - 1);
    if (type_name.ends_with('$')) return {.kind = type_kind::extension, .inner_type_index = add_wrapped_type(stem)};
    if (type_name.ends_with('?')) return {.kind = type_kind::optional, .inner_type_index = add_wrapped_type(stem)};

    const auto variant = variants_.find(type_name);
    const auto structure = structs_.find(type_name);
    const auto bracket = stem.rfind('[');
    if (type_name.ends_with(']') && bracket != std::string_view::npos && variant == variants_.end() &&
        structure == structs_.end()) {
      const auto element = stem.substr(0, bracket);
      if (bracket + 1 == stem.size()) return {.kind = type_kind::array, .inner_type_index = intern_type(element)};
      if (const auto length = parse_number<std::uint32_t>(stem.substr(bracket + 1)))
        return {.kind = type_kind::fixed_array, .inner_type_index = intern_type(element), .item_count = *length};
    }
    if (const auto alias = aliases_.find(type_name); alias != aliases_.end())
      return {.kind = type_kind::alias, .inner_type_index = intern_type(alias->second->type)};
    if (variant != variants_.end()) return compile_type(*variant->second);
    if (structure != structs_.end()) return compile_type(*structure->second);
    return make_invalid_type(fmt::format("unknown type '{}'", type_name));
  }

  type compile_type(const definition::variant& variant) {
    const auto compiled = make_composite_type(type_kind::variant, variant.cases.size());
    for (const auto case_name : variant.cases) add_member(case_name, case_name, '[', ',');
    return compiled;
  }

  type compile_type(const definition::structure& structure) {
    auto compiled = make_composite_type(type_kind::structure, structure.fields.size());
    if (!structure.base.empty()) compiled.inner_type_index = intern_type(structure.base);
    for (const auto& field : structure.fields) add_member(field.label, field.type, ',', ':');
    return compiled;
  }

  type make_composite_type(type_kind kind, std::size_t member_count) const {
    return {.kind = kind,
            .first_member_index = static_cast<std::uint32_t>(members_.size()),
            .member_count = static_cast<std::uint32_t>(member_count)};
  }

  void add_member(std::string_view label, std::string_view type_name, char opening_char, char closing_char) {
    scratch_.clear();
    scratch_.push_back(opening_char);
    const bool is_valid = append_json_string(scratch_, label);
    scratch_.push_back(closing_char);
    const auto prefix = append_text(scratch_.view());
    const bool is_verbatim = is_valid && prefix.size == label.size() + 4;
    const auto plain_label =
        is_verbatim ? text_ref{prefix.offset + 2, prefix.size - 4} : append_text(repair_utf8(label));
    members_.push_back({.type_index = intern_type(type_name), .label = plain_label, .json_prefix = prefix});
  }

  /// Aliases and stacked extensions neither read nor write, so a chain of them would take time that no limit bounds.
  type remove_indirection(const std::vector<type>& declared_types, type current) {
    for (std::size_t depth = 0; depth < limits::nesting_depth; ++depth) {
      if (current.kind != type_kind::alias && current.kind != type_kind::extension) return current;
      const auto& next = declared_types[current.inner_type_index];
      if (current.kind == type_kind::alias)
        current = next;
      else if (next.kind == type_kind::alias || next.kind == type_kind::extension)
        current.inner_type_index = next.inner_type_index;
      else
        return current;
    }
    return make_invalid_type("aliases form a cycle");
  }

  type resolve_bases(const std::vector<type>& unaliased_types, type derived) {
    auto base = std::exchange(derived.inner_type_index, no_type);
    derived.item_count = derived.member_count;
    for (std::size_t depth = 0; base != no_type; base = unaliased_types[base].inner_type_index) {
      if (unaliased_types[base].kind == type_kind::invalid) return unaliased_types[base];
      if (unaliased_types[base].kind != type_kind::structure) return make_invalid_type("a base is not a struct");
      ++depth;
      if (depth == limits::nesting_depth) return make_invalid_type("bases form a cycle");
      if (derived.inner_type_index == no_type && unaliased_types[base].member_count > 0)
        derived.inner_type_index = base;
      derived.item_count += unaliased_types[base].member_count;
    }
    return derived;
  }

  type make_invalid_type(std::string_view message) {
    return {.kind = type_kind::invalid, .error_message = append_text(message)};
  }

  text_ref append_text(std::string_view text) {
    const text_ref reference{static_cast<std::uint32_t>(text_.size()), static_cast<std::uint32_t>(text.size())};
    text_ += text;
    return reference;
  }

  std::vector<root_entry> actions_;
  std::vector<root_entry> results_;
  std::vector<root_entry> tables_;
  std::vector<type> types_;
  std::vector<member> members_;
  std::string text_;
  std::map<std::string_view, const definition::typed_name*> aliases_;
  std::map<std::string_view, const definition::structure*> structs_;
  std::map<std::string_view, const definition::variant*> variants_;
  std::map<std::string_view, std::uint32_t> indexes_;
  std::vector<std::string_view> type_names_;
  buffer scratch_;
};

compiled_abi::compiled_abi(const definition& abi) : compiled_abi{compiler{abi}.make_image()} {}

compiled_abi::compiled_abi(std::shared_ptr<const void> image) : image_{std::move(image)} {
  const char* position = static_cast<const char*>(image_.get());
  const auto header = load_unaligned<image_header>(position);
  position += sizeof header;
  std::size_t index = 0;
  const auto attach_section = [&]<class Item>(std::span<const Item>& section) {
    section = {reinterpret_cast<const Item*>(position), header[index] / sizeof(Item)};
    position += header[index];
    ++index;
  };
  attach_section(actions_);
  attach_section(results_);
  attach_section(tables_);
  attach_section(types_);
  attach_section(members_);
  attach_section(text_);
}

std::shared_ptr<void> compiled_abi::allocate_image(std::size_t bytes) {
  return {operator new(bytes), [](void* image) { operator delete(image); }};
}

const type* compiled_abi::find_root_type(std::span<const root_entry> roots, name key) const {
  const auto found = std::ranges::lower_bound(roots, key, {}, &root_entry::key);
  return found != roots.end() && found->key == key ? &types_[found->type_index] : nullptr;
}

std::string_view compiled_abi::get_image() const {
  return {static_cast<const char*>(image_.get()), text_.data() + text_.size()};
}

}  // namespace windlass::abi
