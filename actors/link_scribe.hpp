// A cluster connection for CAF's broker, with limits on the frame sizes of CAF's protocol, BASP. CAF itself allocates
// any size that a frame header specifies.
#pragma once

#include <caf/io/basp/message_type.hpp>
#include <caf/io/scribe.hpp>

#include "actors/links.hpp"

namespace windlass::actors {

/// The peer's IP address.
std::string get_peer_address(int socket);

/// Logs each `reason` at most once per minute, because a rejected node retries several times per second.
void report_rejection(const std::string& peer, const std::string& reason);

/// Consumes a client's first handshake frame. Throws unless a valid one arrives within `options.timeout`.
///
/// The broker does not need that frame: a client sends it again after the server's handshake.
void receive_client_handshake(caf::actor_system& system, link& connection, const net::stream_options& options);

/// The first frame must be `expected_handshake`. The scribe holds `connection_slot` until the socket is closed.
caf::io::scribe_ptr make_scribe(caf::actor_system& system, link connection,
                                caf::io::basp::message_type expected_handshake,
                                std::shared_ptr<const void> connection_slot = {});

}  // namespace windlass::actors
