// A fixture whose indexer accepts decoder nodes and serves HTTP.
#pragma once

#include "runtime/net/http.hpp"
#include "tests/support/indexer_fixture.hpp"

namespace windlass::test {

/// Returns the value at the JSON `pointer`, or `(none)` if there is none. A string is unquoted.
std::string get_json_value(std::string_view json, std::string_view pointer);

/// Returns `field` of the first actor named `actor` in `tree`, the output of `inspect --json`. Returns `(none)` if
/// there is no such actor.
std::string get_actor_field(std::string_view tree, std::string_view actor, std::string_view field);

/// Returns the bytes that `peer` sends until it closes the connection. Throws if it is still open after `test_timeout`.
std::string read_to_end(net::stream& peer);

/// The TLS files that tools/make-certs creates for one host.
struct certificate {
  /// Also creates the certificate authority if it does not exist.
  certificate(const std::string& ca_directory, const std::string& host);

  setting_map get_settings() const;
  std::vector<std::string> get_environment() const;

  std::string cert, key, ca;
};

struct cluster_fixture : indexer_fixture {
  /// Creates a chain of 30 blocks.
  cluster_fixture();

  std::vector<std::string> make_decoder_command(const std::string& node_name,
                                                const std::vector<std::string>& extra_arguments = {}) const;
  process start_decoder_node(const std::string& node_name) const {
    return process{make_decoder_command(node_name), peer_environment};
  }
  /// Runs `inspect` or `scale`.
  run_result run_cluster_command(std::vector<std::string> arguments) const;
  std::string get_actor_tree() const { return run_cluster_command({"inspect", "--json"}).out; }
  /// Waits until `inspect` reports `value` for this `field` of `actor`.
  bool wait_for_actor_field(std::string_view actor, std::string_view field, std::string_view value) const;
  /// Configures the indexer and its peers to use mutual TLS.
  void enable_mutual_tls();

  /// Returns status 0 if the request fails.
  net::http_response send_http_request(const std::string& path, const std::string& method = "GET") const;
  /// Waits until /status reports `state`.
  bool wait_for_state(std::string_view state) const;
  static net::stream connect_to_port(std::uint16_t port);

  std::uint16_t cluster_port = find_free_port();
  std::uint16_t http_port = find_free_port();
  std::string cluster_address = fmt::format("127.0.0.1:{}", cluster_port);
  std::string ca_directory = files.get_path("authority");
  std::vector<std::string> peer_environment;
};

}  // namespace windlass::test
