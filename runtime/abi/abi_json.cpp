#include "runtime/abi/abi_json.hpp"

#include <nlohmann/json.hpp>

#include "runtime/abi/json_writer.hpp"
#include "runtime/abi/renderer.hpp"
#include "runtime/base/error.hpp"

namespace windlass::abi {
namespace {

using json = nlohmann::json;

constexpr std::string_view abi_schema =
    R"({"version":"eosio::abi/1.1","tables":[{"name":"abi","type":"abi"}],"structs":[
{"name":"alias","fields":[{"name":"new_type_name","type":"string"},{"name":"type","type":"string"}]},
{"name":"field","fields":[{"name":"name","type":"string"},{"name":"type","type":"string"}]},
{"name":"struct","fields":[{"name":"name","type":"string"},{"name":"base","type":"string"},
  {"name":"fields","type":"field[]"}]},
{"name":"action","fields":[{"name":"name","type":"name"},{"name":"type","type":"string"},
  {"name":"ricardian_contract","type":"string"}]},
{"name":"table","fields":[{"name":"name","type":"name"},{"name":"index_type","type":"string"},
  {"name":"key_names","type":"string[]"},{"name":"key_types","type":"string[]"},{"name":"type","type":"string"}]},
{"name":"clause","fields":[{"name":"id","type":"string"},{"name":"body","type":"string"}]},
{"name":"error","fields":[{"name":"error_code","type":"uint64"},{"name":"error_msg","type":"string"}]},
{"name":"extension","fields":[{"name":"tag","type":"uint16"},{"name":"value","type":"bytes"}]},
{"name":"variant","fields":[{"name":"name","type":"string"},{"name":"types","type":"string[]"}]},
{"name":"result","fields":[{"name":"name","type":"name"},{"name":"result_type","type":"string"}]},
{"name":"abi","fields":[{"name":"version","type":"string"},{"name":"types","type":"alias[]"},
  {"name":"structs","type":"struct[]"},{"name":"actions","type":"action[]"},{"name":"tables","type":"table[]"},
  {"name":"ricardian_clauses","type":"clause[]$"},{"name":"error_messages","type":"error[]$"},
  {"name":"abi_extensions","type":"extension[]$"},{"name":"variants","type":"variant[]$"},
  {"name":"action_results","type":"result[]$"}]}]})";

std::string pack_document(const json& abi) {
  packer out;
  const auto pack_string = [&](const json& item, const char* key) { out.write_prefixed_bytes(item.value(key, "")); };
  const auto pack_name = [&](const json& item) {
    out.write_value(parse_name(item.value("name", "")).value_or(name{}));
  };
  const auto pack_list = [&](const json& parent, const char* section, const auto& pack_item) {
    const auto items = parent.find(section);
    out.write_varuint(items == parent.end() ? 0 : items->size());
    if (items != parent.end()) std::ranges::for_each(*items, pack_item);
  };

  pack_string(abi, "version");
  pack_list(abi, "types", [&](const json& alias) {
    pack_string(alias, "new_type_name");
    pack_string(alias, "type");
  });
  pack_list(abi, "structs", [&](const json& structure) {
    pack_string(structure, "name");
    pack_string(structure, "base");
    pack_list(structure, "fields", [&](const json& field) {
      pack_string(field, "name");
      pack_string(field, "type");
    });
  });
  pack_list(abi, "actions", [&](const json& action) {
    pack_name(action);
    pack_string(action, "type");
    pack_string(action, "ricardian_contract");
  });
  pack_list(abi, "tables", [&](const json& table) {
    pack_name(table);
    pack_string(table, "index_type");
    out.write_varuint(0).write_varuint(0);  // Key names and types.
    pack_string(table, "type");
  });
  out.write_varuint(0).write_varuint(0).write_varuint(0);  // Clauses, error messages and extensions.
  pack_list(abi, "variants", [&](const json& variant) {
    pack_string(variant, "name");
    pack_list(variant, "types", [&](const json& type) { out.write_prefixed_bytes(type.get<std::string>()); });
  });
  pack_list(abi, "action_results", [&](const json& result) {
    pack_name(result);
    pack_string(result, "result_type");
  });
  return out.str();
}

}  // namespace

std::string pack_json(std::string_view json_text) {
  try {
    return pack_document(json::parse(json_text));
  } catch (const json::exception& error) {
    throw operation_error{error_kind::malformed, "not a valid JSON ABI: {:.200}", error.what()};
  }
}

std::optional<std::string> to_json(std::string_view packed) {
  if (!unpack_definition(packed)) return std::nullopt;
  const compiled_abi schema{unpack_definition(pack_json(abi_schema)).value()};
  buffer out;
  renderer<json_writer> json_renderer{out};
  if (json_renderer.render_payload(schema, *schema.find_table_type("abi"_n), packed) == render_status::failed)
    return std::nullopt;
  return std::string{out.view()};
}

}  // namespace windlass::abi
