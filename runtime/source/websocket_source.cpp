#include "runtime/source/websocket_source.hpp"

#include "runtime/base/log.hpp"
#include "runtime/source/chain_api.hpp"

namespace windlass::sources {
namespace {

constexpr log::channel reader_log{"reader"};
/// The longest time for which an unread socket may block a node.
constexpr milliseconds max_unread_duration{2000};

}  // namespace

void websocket_source::connect() {
  const auto& address = options_.nodes.at(options_.node_index);
  session_ = std::make_unique<session>(address, options_.timeout, cancellation_);
  progress_ = {options_.timeout, steady::now()};
  progress_.on_progress({session_->get_status().head.num, session_->get_status().irreversible.num});
  apply_credit();
  auto node_chain_id = session_->get_status().chain_id;
  if (!node_chain_id && options_.chain_url)
    node_chain_id = chain_api{*options_.chain_url, options_.timeout, cancellation_}.get_info().chain_id;
  if (!node_chain_id) node_chain_id = options_.chain_id;
  if (!node_chain_id)
    throw operation_error{error_kind::invalid_config, "{} does not report its chain id. Set chain.id or chain.url",
                          address.get_origin()};
  chain_id_ = *node_chain_id;
}

/// Reconnects within an epoch. The epoch's plan and decoders are valid for only one chain and one handshake.
void websocket_source::reconnect() {
  const auto expected = std::pair{chain_id_, session_->get_handshake()};
  session_.reset();
  first_result_.reset();
  connect();
  if (std::pair{chain_id_, session_->get_handshake()} != expected)
    throw operation_error{error_kind::node_unreachable, "the node changed its chain or its version"};
}

model::probe_result websocket_source::probe_node(const model::branch& published_branch) {
  model::probe_result probe{session_->get_status()};
  if (pipeline::needs_first_result(published_branch, options_.range, probe.status)) {
    first_result_ = request_first_result(pipeline::make_blocks_request(published_branch, options_.range, probe.status));
    first_result_time_ = steady::now();
    probe.first_result = first_result_;
  } else if (pipeline::needs_irreversible_slot(published_branch, probe.status)) {
    const auto& irreversible = probe.status.irreversible;
    const auto header = request_first_result(
        {.start_block_num = irreversible.num, .end_block_num = irreversible.num + 1, .fetch_block = true});
    if (header.block == irreversible && session_->get_message_reader().read_part_size() >= sizeof(std::uint32_t))
      probe.irreversible_slot =
          load_unaligned<std::uint32_t>(session_->get_message_reader().read_bytes(sizeof(std::uint32_t)).data());
  }
  return probe;
}

void websocket_source::disconnect_if_blocking_node() {
  if (first_result_ && session_ && session_->is_blocked_by_unread_socket() &&
      steady::now() - first_result_time_ > max_unread_duration)
    session_->disconnect();
}

model::result_header websocket_source::request_first_result(ship::blocks_request request) {
  send_blocks_request(std::move(request));
  for (;;)
    if (const auto header = session_->read_next_result()) return *header;
}

void websocket_source::send_blocks_request(ship::blocks_request request) {
  window_.on_new_request();
  request.credit = window_.grant_credit();
  session_->send(ship::pack_message(request));
}

void websocket_source::read_blocks(model::start_position start, const decoder::filter& filter,
                                   abi::abi_cache& abi_cache, const pipeline::batcher::sink& deliver_batch) {
  // If the plan starts before the first result of the probe request, reconnect: otherwise the results of that request
  // would still arrive.
  if (first_result_ &&
      first_result_->block.value_or(model::block_position{}).num > start.published_branch.get_next_block_num())
    session_->disconnect();
  pipeline::block_sequencer sequencer{
      std::move(start), session_->get_status(), options_.range, filter, abi_cache, [&](model::batch batch) {
        const auto chunk = batch.blocks.back().metadata.chunk;
        window_.on_batch_sent(batch.bytes);
        deliver_batch(std::move(batch));
        if (chunk && !chunk->is_last) wait_for_capacity(chunk);
      }};
  const auto result = try_invoke([&] {
    while (!sequencer.is_finished()) {
      if (!session_->is_connected()) reconnect();
      process_results(sequencer);
    }
  });
  close();
  sequencer.flush();
  throw_if_error(result);
}

/// Runs until the range ends or `wait_for_capacity` has disconnected.
void websocket_source::process_results(pipeline::block_sequencer& sequencer) {
  if (!first_result_) send_blocks_request(sequencer.make_request());
  watchdog_.reset(steady::now());
  session_->set_idle_handler([&] { return on_idle(sequencer); });
  while (!sequencer.is_finished() && session_->is_connected()) {
    auto header = std::exchange(first_result_, std::nullopt);
    if (!header) header = session_->read_next_result();
    if (!header) {
      progress_.on_progress({session_->get_status().head.num, session_->get_status().irreversible.num});
      has_read_all_blocks_ = get_newest_available_block() < sequencer.get_expected_block_num();
      watchdog_.on_status_received(!has_read_all_blocks_ && window_.get_node_credit() > 0, steady::now());
      continue;
    }
    progress_.on_progress({header->head.num, std::min(header->irreversible.num, header->head.num)});
    has_read_all_blocks_ = false;
    window_.on_result_started();
    if (header->block) {
      watchdog_.on_block_received();
      ++read_block_count_;
    }
    if (const auto retained_bytes = sequencer.process_result(*header, session_->get_message_reader());
        retained_bytes > 0)
      window_.on_result_retained(retained_bytes);
    if (sequencer.is_finished()) return;
    wait_for_capacity(std::nullopt);
    if (!session_->is_connected()) return;
    if (const auto ack_count = window_.grant_credit(); ack_count > 0) session_->send(ship::pack_ack(ack_count));
  }
}

milliseconds websocket_source::on_idle(pipeline::block_sequencer& sequencer) {
  apply_credit();
  if (window_.should_flush()) sequencer.flush();
  if (const auto ack_count = window_.grant_credit(); ack_count > 0) session_->send(ship::pack_ack(ack_count));

  const auto now = steady::now();
  if (last_received_bytes_ != session_->get_received_bytes()) {
    last_received_bytes_ = session_->get_received_bytes();
    watchdog_.on_bytes_received(now);
  }
  if (!watchdog_.is_awaiting_reply()) compare_with_other_nodes(sequencer);
  const auto get_origin = [this] { return options_.nodes[options_.node_index].get_origin(); };
  using enum pipeline::watchdog::check_result;
  switch (watchdog_.check_node(now)) {
    case wait: break;
    case request_status: session_->send(ship::pack_status_request()); break;
    case timed_out:
      throw operation_error{error_kind::node_stalled, "{} has not responded for {} ms", get_origin(),
                            options_.timeout.count()};
    case stalled:
      throw operation_error{error_kind::node_stalled,
                            "{} is at block {} but has not sent block {} for {} ms; it has {}",
                            get_origin(),
                            progress_.get_current().head,
                            sequencer.get_expected_block_num(),
                            options_.timeout.count(),
                            session_->get_status().describe_ranges()};
  }
  return watchdog_.get_check_interval();
}

void websocket_source::compare_with_other_nodes(const pipeline::block_sequencer& sequencer) {
  if (get_newest_available_block() >= sequencer.get_expected_block_num()) return;  // The node still has blocks to send.
  if (!status_probe_ && progress_.needs_comparison(steady::now())) {
    auto other_nodes = options_.nodes;
    other_nodes.erase(other_nodes.begin() + static_cast<std::ptrdiff_t>(options_.node_index));
    status_probe_.emplace(std::move(other_nodes), chain_id_, options_.timeout);
  }
  if (!status_probe_ || !status_probe_->is_finished()) return;
  auto results = status_probe_->take_results();
  status_probe_.reset();
  {
    const std::lock_guard lock{mutex_};
    results.push_back({"the node of a standby", standby_progress_});
  }
  for (const auto& [origin, other_progress] : results)
    if (progress_.is_overtaken_by(other_progress))
      throw operation_error{error_kind::node_stalled,
                            "{} is not advancing from block {} with irreversible block {}, while {} is at block {} "
                            "with irreversible block {}",
                            options_.nodes[options_.node_index].get_origin(),
                            progress_.get_current().head,
                            progress_.get_current().irreversible,
                            origin,
                            other_progress.head,
                            other_progress.irreversible};
}

std::uint32_t websocket_source::get_newest_available_block() const {
  return options_.range.irreversible_only ? progress_.get_current().irreversible : progress_.get_current().head;
}

/// Does not read the socket while the credit window is exceeded. It is called between results or, with `chunk` set,
/// within a state snapshot.
void websocket_source::wait_for_capacity(const std::optional<model::snapshot_chunk>& chunk) {
  for (apply_credit(); window_.is_overflowing(); apply_credit()) {
    const auto start_time = steady::now();
    // Many short waits block a node as much as one long wait does.
    if (start_time - last_unread_time_ > 2 * max_unread_duration) unread_duration_ = {};
    const bool is_blocking_node = session_->is_blocked_by_unread_socket() && (chunk || window_.get_node_credit() > 0);
    if (is_blocking_node && unread_duration_ >= max_unread_duration) {
      reader_log.info({"node_released", chunk ? "spool" : "disconnect"},
                      "an unread socket would block {}, so the indexer {}",
                      options_.nodes[options_.node_index].get_origin(),
                      chunk ? "spools the rest of the state snapshot to disk" : "disconnects until the backlog drains");
      watchdog_.reset(start_time);
      if (chunk)
        session_->spool_and_disconnect(chunk->deltas_bytes);
      else
        session_->disconnect();
      unread_duration_ = {};
      continue;
    }
    const auto remaining_time = std::chrono::ceil<milliseconds>(max_unread_duration - unread_duration_);
    cancellation_->wait(-1, 0, is_blocking_node ? remaining_time : std::chrono::hours{1});
    watchdog_.reset(steady::now());
    if (!is_blocking_node) continue;
    last_unread_time_ = steady::now();
    unread_duration_ += last_unread_time_ - start_time;
  }
}

void websocket_source::apply_credit() {
  const std::lock_guard lock{mutex_};
  window_.apply_credit(credit_);
  gauges_ = {.node_head = progress_.get_current().head,
             .node_credit = window_.get_node_credit(),
             .bytes_in_flight = window_.get_bytes_in_flight(),
             .batches_in_flight = window_.get_batches_in_flight(),
             .blocks_read = read_block_count_,
             .is_caught_up = has_read_all_blocks_ && window_.get_batches_in_flight() == 0};
}

void websocket_source::set_credit(model::credit total_credit) {
  {
    const std::lock_guard lock{mutex_};
    credit_ = total_credit;
  }
  cancellation_->wake();
}

void websocket_source::set_standby_progress(model::node_progress progress) {
  const std::lock_guard lock{mutex_};
  standby_progress_ = progress;
}

model::reader_gauges websocket_source::get_gauges() const {
  const std::lock_guard lock{mutex_};
  return gauges_;
}

}  // namespace windlass::sources
