// Connections between hosts. This module opens them and passes them to CAF's broker, which implements the protocol.
//
// `publish` and `remote_actor` of CAF 0.17 are unsuitable: connecting has no timeout, and with caf_openssl an
// unauthenticated peer can close every member's connection with one failed handshake, or cause a busy loop by sending
// nothing.
#pragma once

#include <caf/actor.hpp>
#include <memory>

#include "config/settings.hpp"
#include "runtime/net/mutual_tls.hpp"
#include "runtime/net/server.hpp"

namespace windlass::actors {

/// A connection whose peer has been authenticated, if TLS is enabled.
struct link {
  net::stream socket;
  std::optional<net::tls_session> tls;
};

link open_link(const model::host_port& indexer, const config::tls_files& tls, const net::stream_options& options);

/// Returns the actor that the peer publishes, or null if the peer rejects the connection or `timeout` expires.
caf::strong_actor_ptr connect_to_published_actor(caf::actor_system& system, link indexer_link, milliseconds timeout);

/// Publishes an actor to the peers that connect. Must be destroyed before the actor's system.
class cluster_port {
 public:
  cluster_port(const caf::actor& published, const model::host_port& address, const config::tls_files& tls);

 private:
  void accept_peer(net::stream& peer, const cancellation_ptr& cancellation);

  caf::actor published_;
  std::uint16_t port_;
  std::optional<net::mutual_tls> tls_;
  /// Each admitted connection holds a copy, so `use_count` gives the number of connections.
  std::shared_ptr<const void> connection_slots_ = std::make_shared<char>();
  net::server server_;
};

}  // namespace windlass::actors
