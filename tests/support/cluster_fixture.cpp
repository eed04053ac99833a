#include "tests/support/cluster_fixture.hpp"

#include <simdjson.h>

namespace windlass::test {
namespace {

constexpr std::string_view absent = "(none)";

model::url make_loopback_url(std::uint16_t port) {
  return {.scheme = "http", .address = {"127.0.0.1", port}};
}

}  // namespace

std::string get_json_value(std::string_view json, std::string_view pointer) {
  simdjson::dom::parser parser;
  simdjson::dom::element value;
  if (parser.parse(json.data(), json.size()).at_pointer(pointer).get(value) != simdjson::SUCCESS)
    return std::string{absent};
  return value.is_string() ? std::string{value.get_string().value()} : simdjson::minify(value);
}

std::string get_actor_field(std::string_view tree, std::string_view actor, std::string_view field) {
  for (int i = 0;; ++i)
    if (const auto actor_name = get_json_value(tree, fmt::format("/{}/name", i));
        actor_name == actor || actor_name == absent)
      return get_json_value(tree, fmt::format("/{}/{}", i, field));
}

std::string read_to_end(net::stream& peer) {
  std::string received;
  const auto deadline = steady::now() + test_timeout;
  const auto result = try_invoke([&] {
    for (;; peer.consume(peer.peek().size())) received += peer.peek();
  });
  if (steady::now() >= deadline) throw_if_error(result);
  return received;
}

certificate::certificate(const std::string& ca_directory, const std::string& host)
    : cert{fmt::format("{}/{}/cert.pem", ca_directory, host)},
      key{fmt::format("{}/{}/key.pem", ca_directory, host)},
      ca{fmt::format("{}/{}/ca.pem", ca_directory, host)} {
  if (const auto result = run_process({get_source_path("tools/make-certs"), ca_directory, host}); result.status != 0)
    throw operation_error{error_kind::refused, "{}", result.err};
}

setting_map certificate::get_settings() const {
  return {{"cluster.tls.cert", cert}, {"cluster.tls.key", key}, {"cluster.tls.ca", ca}};
}

std::vector<std::string> certificate::get_environment() const {
  return {"WINDLASS_TLS_CERT=" + cert, "WINDLASS_TLS_KEY=" + key, "WINDLASS_TLS_CA=" + ca};
}

cluster_fixture::cluster_fixture() {
  settings.insert(
      {{"cluster.listen", cluster_address}, {"health.enabled", "true"}, {"health.port", std::to_string(http_port)}});
  produce_blocks(29);
}

std::vector<std::string> cluster_fixture::make_decoder_command(const std::string& node_name,
                                                               const std::vector<std::string>& extra_arguments) const {
  std::vector<std::string> arguments{
      get_program_path("windlass"), "decoder", "--join", cluster_address, "--actors", "1", "--name", node_name};
  arguments.append_range(extra_arguments);
  return arguments;
}

run_result cluster_fixture::run_cluster_command(std::vector<std::string> arguments) const {
  arguments.insert(arguments.end(), {"--node", cluster_address});
  return run_windlass(std::move(arguments), peer_environment);
}

bool cluster_fixture::wait_for_actor_field(std::string_view actor, std::string_view field,
                                           std::string_view value) const {
  return wait_until([&] { return get_actor_field(get_actor_tree(), actor, field) == value; });
}

void cluster_fixture::enable_mutual_tls() {
  settings.merge(certificate{ca_directory, "indexer"}.get_settings());
  peer_environment = certificate{ca_directory, "peer"}.get_environment();
}

net::http_response cluster_fixture::send_http_request(const std::string& path, const std::string& method) const {
  net::http_response response{.status = 0};
  ignore_errors([&] {
    response = net::send_http_request(make_loopback_url(http_port), {method, path}, {.timeout = test_timeout});
  });
  return response;
}

bool cluster_fixture::wait_for_state(std::string_view state) const {
  return wait_until([&] { return get_json_value(send_http_request("/status").body, "/state") == state; });
}

net::stream cluster_fixture::connect_to_port(std::uint16_t port) {
  return {make_loopback_url(port), {.timeout = test_timeout}};
}

}  // namespace windlass::test
