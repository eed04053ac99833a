#include "actors/links.hpp"

#include <caf/io/basp_broker.hpp>
#include <caf/io/middleman.hpp>
#include <caf/scoped_actor.hpp>
#include <caf/send.hpp>

#include "actors/link_scribe.hpp"
#include "runtime/base/log.hpp"

namespace windlass::actors {
namespace {

constexpr log::channel cluster_log{"cluster"};
constexpr milliseconds handshake_timeout{3000};
/// The limit on peers that have sent their handshake. `net::server` limits the other connections.
constexpr long cluster_connections = 256;

caf::actor get_broker(caf::actor_system& system) {
  return system.middleman().named_broker<caf::io::basp_broker>(caf::atom("BASP"));
}

std::optional<net::mutual_tls> load_tls(const config::tls_files& files) {
  if (!files.is_enabled()) return std::nullopt;
  return net::mutual_tls{files.cert, files.key, files.ca};
}

}  // namespace

link open_link(const model::host_port& indexer, const config::tls_files& tls, const net::stream_options& options) {
  link connection{{{.scheme = "tcp", .address = indexer}, options}};
  const auto result = try_invoke([&] {
    if (const auto tls_context = load_tls(tls))
      connection.tls =
          tls_context->perform_handshake(connection.socket.get_descriptor(), net::mutual_tls::role::client, options);
  });
  if (!result) connection.socket.throw_error(result.error().message);
  return connection;
}

caf::strong_actor_ptr connect_to_published_actor(caf::actor_system& system, link indexer_link, milliseconds timeout) {
  auto scribe = make_scribe(system, std::move(indexer_link), caf::io::basp::message_type::server_handshake);
  const auto port = scribe->port();
  caf::strong_actor_ptr published;
  const caf::scoped_actor self{system};
  self->request(get_broker(system), timeout, caf::connect_atom_v, std::move(scribe), port)
      .receive([&](const caf::node_id&, caf::strong_actor_ptr& actor,
                   const std::set<std::string>&) { published = std::move(actor); },
               [](const caf::error&) {});
  return published;
}

cluster_port::cluster_port(const caf::actor& published, const model::host_port& address, const config::tls_files& tls)
    : published_{published},
      port_{address.port},
      tls_{load_tls(tls)},
      server_{address,
              [this](net::stream& peer, const cancellation_ptr& cancellation) { accept_peer(peer, cancellation); }} {
  cluster_log.info("cluster_listening", "decoders can join at {}{}",
                   model::host_port{address.host, server_.get_port()}.str(), tls_ ? ", with mutual TLS" : "");
}

void cluster_port::accept_peer(net::stream& peer, const cancellation_ptr& cancellation) {
  link connection{std::move(peer)};
  const int socket = connection.socket.get_descriptor();
  const auto address = get_peer_address(socket);
  auto& system = published_.home_system();
  const auto result = try_invoke([&] {
    const net::stream_options options{handshake_timeout, cancellation};
    if (tls_) connection.tls = tls_->perform_handshake(socket, net::mutual_tls::role::server, options);
    receive_client_handshake(system, connection, options);
  });
  if (has_error(result, error_kind::interrupted)) return;
  if (!result) return report_rejection(address, result.error().message);
  auto slot = connection_slots_;
  if (slot.use_count() - 1 > cluster_connections)
    return report_rejection(address, fmt::format("the port already has {} connections", cluster_connections));
  auto scribe =
      make_scribe(system, std::move(connection), caf::io::basp::message_type::client_handshake, std::move(slot));
  caf::anon_send(get_broker(system), caf::publish_atom_v, std::move(scribe), port_,
                 caf::actor_cast<caf::strong_actor_ptr>(published_), std::set<std::string>{});
}

}  // namespace windlass::actors
