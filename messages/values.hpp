// The messages between actors. actors.hpp lists which actor accepts which.
#pragma once

#include <functional>

#include "runtime/model/decode_job.hpp"
#include "runtime/model/epoch.hpp"

namespace windlass::decoder {
class batch_decoder;
}

namespace windlass::msg {

using model::epoch_number;

// The requests that start an epoch, in order.

struct connect_to_node {
  epoch_number epoch = 0;
  std::size_t node_index = 0;  ///< An index into `ship.url`.
};

struct open_index {
  epoch_number epoch = 0;
  digest chain_id{};
  model::node_progress node;
};

struct probe_position {
  epoch_number epoch = 0;
  model::branch published_branch;
};

struct recover_index {
  epoch_number epoch = 0;
  model::probe_result node;
};

/// The response to each of the four requests above.
template <class T>
struct step_result {
  error_or<T> result;
};

/// Tells the Publisher which chain's stream to poll, even while this process is a standby.
struct select_stream {
  digest chain_id{};
};

/// Defined in actors.hpp, because it contains actor handles.
struct start_epoch;

// The lease.

/// An election result that follows the response to `open_index`. A standby sends one per poll.
struct election_update {
  epoch_number epoch = 0;
  model::election_result result;
};

/// Sent with each renewal of the lease while there is a standby.
struct standby_found {
  model::standby_record standby;
  bool has_lease = false;  ///< The lease has just been handed over to `standby`.
};

// The flow of blocks.

struct batch_read {
  epoch_number epoch = 0;
  std::shared_ptr<const model::batch> batch;
};

/// No batch from `seq` on will arrive. The earlier ones are committed before the epoch ends.
struct input_ended {
  epoch_number epoch = 0;
  std::uint64_t seq = 0;
  error_or<> result;
};

struct decode_request {
  epoch_number epoch = 0;
  model::decode_job job;
};

struct decode_task {
  decode_request request;
  std::shared_ptr<const decoder::batch_decoder> decoder;
  model::abi_catalogs catalogs;
};

struct decode_response {
  epoch_number epoch = 0;
  model::decode_job_result result;
};

struct batch_decoded {
  epoch_number epoch = 0;
  model::decoded_batch batch;
};

struct commit_request {
  epoch_number epoch = 0;
  std::shared_ptr<const model::commit> commit;
};

struct commit_completed {
  epoch_number epoch = 0;
  std::shared_ptr<const model::commit> commit;
};

struct credit_granted {
  epoch_number epoch = 0;
  model::credit total;
};

// Reports to the Supervisor.

struct commit_report {
  epoch_number epoch = 0;
  model::checkpoint_record checkpoint;
  std::uint64_t event_count = 0;
  std::uint64_t block_count = 0;
};

struct backpressure_report {
  std::optional<model::backlog> backlog;
  model::backpressure_state state = model::backpressure_state::running;
};

struct pool_report {
  std::size_t decoder_count = 0;
  std::size_t queued_batch_count = 0;
};

/// The block `stop.after` is committed.
struct range_completed {};

struct epoch_failed {
  epoch_number epoch = 0;
  operation_error error;
};

// Ending an epoch or the process.

struct abort_epoch {
  std::optional<error_kind> cause;
};

struct close_index {
  error_or<> result;  ///< The result of the process.
};

struct index_closed {};

/// From an actor's own I/O thread or timer. The actor runs `callback`, which passes a result to its state machine.
struct continuation {
  std::function<void()> callback;
};

// Between hosts.

/// Sent every second, so that one message serves for joining, rejoining and resizing.
struct host_heartbeat {
  std::string name;
  std::uint32_t decoder_count = 0;
};

struct scale_request {
  std::string host;  ///< Empty for the indexer's own decoders.
  std::uint32_t decoder_count = 0;
};

struct scale_response {
  bool succeeded = false;
  std::string message;
};

/// An actor passes a shorter timeout to its children, so that it can still respond if one of them hangs.
struct status_request {
  std::uint32_t timeout_ms = 0;
};

struct status_tree {
  std::vector<model::actor_status> actors;
};

}  // namespace windlass::msg
