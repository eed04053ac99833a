// The typed interface of every actor. docs/architecture.md shows the startup and commit sequences.
//
//                       Supervisor
//            ┌──────────────┬┴─────────────┬──────────────┐
//  node ──▶ ShipReader ──▶ pool ───────▶ Publisher ──▶ Checkpointer ──▶ Redis
//   ◀─ acks     ▲           └─ hosts ─ decoders │
//               └─────────── credit ────────────┘
#pragma once

// CAF 0.17 uses uint64_t without including its header.
#include <cstdint>

#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/atom.hpp>
#include <caf/type_id.hpp>
#include <caf/typed_actor.hpp>

#include "messages/values.hpp"
#include "messages/wire.hpp"

// These cross the network. wire.hpp serializes them.
CAF_BEGIN_TYPE_ID_BLOCK(windlass, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(windlass, (windlass::msg::decode_request))
CAF_ADD_TYPE_ID(windlass, (windlass::msg::decode_response))
CAF_ADD_TYPE_ID(windlass, (windlass::msg::host_heartbeat))
CAF_ADD_TYPE_ID(windlass, (windlass::msg::scale_request))
CAF_ADD_TYPE_ID(windlass, (windlass::msg::scale_response))
CAF_ADD_TYPE_ID(windlass, (windlass::msg::status_request))
CAF_ADD_TYPE_ID(windlass, (windlass::msg::status_tree))
CAF_ADD_ATOM(windlass, windlass::msg, tick_atom, "tick")
CAF_ADD_ATOM(windlass, windlass::msg, stop_atom, "stop")
CAF_ADD_ATOM(windlass, windlass::msg, report_atom, "report")
CAF_END_TYPE_ID_BLOCK(windlass)

// These stay within the indexer's process.
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::connect_to_node)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::open_index)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::probe_position)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::recover_index)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::step_result<windlass::model::node_info>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::step_result<windlass::model::election_result>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::step_result<windlass::model::probe_result>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::step_result<windlass::model::recovered_index>)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::select_stream)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::start_epoch)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::election_update)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::standby_found)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::batch_read)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::input_ended)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::decode_task)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::batch_decoded)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::commit_request)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::commit_completed)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::credit_granted)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::commit_report)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::backpressure_report)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::pool_report)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::range_completed)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::epoch_failed)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::abort_epoch)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::close_index)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::index_closed)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::msg::continuation)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::model::heartbeat)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::model::index_report)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(windlass::model::reader_gauges)

namespace windlass::msg {

using caf::reacts_to;
using caf::replies_to;

/// Every actor reports on itself and on its children.
using inspectable = caf::typed_actor<replies_to<status_request>::with<status_tree>>;

/// The pool's interface for decoder hosts and for `windlass scale`.
using membership = inspectable::extend<reacts_to<host_heartbeat>, replies_to<scale_request>::with<scale_response>>;

// clang-format off

/// Runs `pipeline::epoch_controller`. `cluster.listen` publishes it, so it forwards `membership` to the pool.
using supervisor = membership::extend<
    reacts_to<election_update>,       // From the Checkpointer of a standby.
    reacts_to<standby_found>,         // Forwarded to the reader.
    reacts_to<commit_report>,         // Resets the backoff.
    reacts_to<range_completed>,       // Exits with success.
    reacts_to<epoch_failed>,          // Aborts the epoch, then retries or exits.
    reacts_to<backpressure_report>,   // For status.
    reacts_to<pool_report>,           // For status.
    reacts_to<model::reader_gauges>,  // For status.
    replies_to<report_atom>::with<model::index_report>,
    reacts_to<tick_atom>,
    reacts_to<stop_atom>,             // A signal has arrived.
    reacts_to<continuation>>;

/// Owns the WebSocket.
using ship_reader = inspectable::extend<
    replies_to<connect_to_node>::with<step_result<model::node_info>>,
    replies_to<probe_position>::with<step_result<model::probe_result>>,
    reacts_to<start_epoch>,     // Sends `batch_read` to the pool, and finally `input_ended` to the Publisher.
    reacts_to<credit_granted>,  // From the Publisher.
    reacts_to<standby_found>,   // The standby's progress can show that this node has stalled.
    reacts_to<tick_atom>,       // Sends `reader_gauges` to the Supervisor.
    reacts_to<abort_epoch>,
    reacts_to<continuation>>;

/// Runs `pipeline::decode_coordinator`.
using decoder_pool = membership::extend<
    reacts_to<start_epoch>,
    reacts_to<batch_read>,       // Goes to a host as a `decode_request`.
    reacts_to<decode_response>,  // Goes to the Publisher as `batch_decoded`, unless ABIs were missing.
    reacts_to<credit_granted>,   // Committed batches no longer count against the output limit.
    reacts_to<tick_atom>,        // Evicts hosts that have timed out.
    reacts_to<abort_epoch>,
    reacts_to<continuation>>;

/// Owns the decoders of one process, and its copy of the catalogs.
using decoder_host = inspectable::extend<
    reacts_to<decode_request>,              // From the pool.
    reacts_to<decode_response>,             // From a decoder, for the pool.
    replies_to<scale_request>::with<scale_response>,
    reacts_to<caf::join_atom, caf::actor>,  // Sends `host_heartbeat` to this `membership` from now on.
    reacts_to<tick_atom>>;

/// Stateless. Sends a `decode_response` to its host.
using decoder = inspectable::extend<reacts_to<decode_task>>;

/// Runs `pipeline::commit_scheduler`.
using publisher = inspectable::extend<
    reacts_to<select_stream>,
    reacts_to<start_epoch>,
    reacts_to<batch_decoded>,     // Goes to the Checkpointer in a `commit_request`.
    reacts_to<commit_completed>,  // Sends `credit_granted` upstream, and `commit_report` to the Supervisor.
    reacts_to<input_ended>,
    reacts_to<tick_atom>,         // Polls the backlog for status, and trims the stream periodically.
    reacts_to<abort_epoch>,
    reacts_to<continuation>>;

/// Runs `pipeline::leader_election`, and is the only writer of events and checkpoint.
using checkpointer = inspectable::extend<
    replies_to<open_index>::with<step_result<model::election_result>>,
    replies_to<recover_index>::with<step_result<model::recovered_index>>,
    reacts_to<start_epoch>,
    reacts_to<commit_request>,  // Sends `commit_completed` to the Publisher.
    reacts_to<model::heartbeat>,
    reacts_to<tick_atom>,       // Renews the lease.
    reacts_to<abort_epoch>,
    replies_to<close_index>::with<index_closed>,
    reacts_to<continuation>>;

// clang-format on

/// A restarted actor has a new handle. Every restart ends the epoch, so handles are valid for a whole epoch.
struct pipeline_actors {
  msg::ship_reader reader;
  msg::decoder_pool pool;
  msg::publisher publisher;
  msg::checkpointer checkpointer;
};

struct start_epoch {
  epoch_number epoch = 0;
  model::recovered_index index;
  model::decoder_settings decoding;
  pipeline_actors actors;
};

}  // namespace windlass::msg
