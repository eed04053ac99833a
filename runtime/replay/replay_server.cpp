#include "runtime/replay/replay_server.hpp"

#include <simdjson.h>

#include "runtime/base/limits.hpp"
#include "runtime/base/text.hpp"
#include "runtime/replay/capture.hpp"

namespace windlass::replay {

namespace {

constexpr std::size_t max_results_per_flush = 64;

}  // namespace

net::http_response node_behavior::handle_http_request(const net::http_request& request, const chain_model& chain) {
  const auto status = chain.get_status();
  if (request.path == "/v1/chain/get_info")
    return {.body = fmt::format(
                R"({{"chain_id":"{}","head_block_num":{},"head_block_id":"{}","last_irreversible_block_num":{}}})",
                to_hex(status.chain_id.value_or(digest{})), status.head.num, to_hex(status.head.id),
                status.irreversible.num)};
  if (request.path != "/v1/chain/get_raw_abi") return {.status = 404, .body = R"({"code":404,"message":"Not Found"})"};
  simdjson::dom::parser parser;
  std::string_view account_name;
  const auto account = parser.parse(request.body)["account_name"].get(account_name) == simdjson::SUCCESS
                           ? parse_name(account_name)
                           : std::nullopt;
  const auto abi = account ? chain.find_abi(*account) : std::nullopt;
  if (!abi) return {.status = 400, .body = R"({"code":400,"message":"Account lookup"})"};
  return {.body = fmt::format(R"({{"account_name":"{}","abi":"{}"}})", account_name, to_base64(*abi))};
}

replay_content replay_content::load_capture(const std::string& path, bool with_history) {
  capture_reader capture{path};
  replay_content content{capture.get_handshake()};
  content.chain.chain_id = capture.get_status().chain_id;
  while (auto* const result = capture.read_next_result()) {
    auto block = read_stored_block(*result);
    if (block && !content.pending_blocks.empty() &&
        block->position.num > content.pending_blocks.back()->position.num + 1)
      throw operation_error{error_kind::malformed, "{} is missing the blocks before block {}", path,
                            block->position.num};
    if (block) content.pending_blocks.push_back(std::move(block));
  }
  if (content.pending_blocks.empty()) throw operation_error{error_kind::refused, "{} contains no blocks", path};
  content.apply_next_block();
  while (with_history && !content.pending_blocks.empty() &&
         content.pending_blocks.front()->position.num > content.chain.get_head().position.num)
    content.apply_next_block();
  return content;
}

void replay_content::apply_next_block() {
  if (pending_blocks.empty()) return;
  highest_block_num = std::max(highest_block_num, pending_blocks.front()->position.num);
  chain.apply_block(pending_blocks.front());
  pending_blocks.pop_front();
  if (pending_blocks.empty()) chain.finalize_head();
}

replay_server::replay_server(const model::host_port& address, replay_content content)
    : content_{std::move(content)},
      server_{address, [this](net::stream& client, const cancellation_ptr&) { serve_client(client); }} {}

void replay_server::update_content(const std::function<void(replay_content&)>& edit) {
  {
    const std::lock_guard lock{mutex_};
    edit(content_);
  }
  server_.wake_all();
}

void replay_server::serve_client(net::stream& client) {
  if (!to_lowercase(client.peek()).contains("upgrade: websocket"))
    return net::serve_http(client, [this](const net::http_request& request) {
      const std::lock_guard lock{mutex_};
      return content_.behavior->handle_http_request(request, content_.chain);
    });

  net::websocket socket{client};
  socket.write_text(content_.handshake);
  client_cursor cursor;
  const auto behavior = [this] {
    const std::lock_guard lock{mutex_};
    return content_.behavior;
  }();
  client.set_timeout(std::chrono::hours{24});
  client.set_idle_handler([&] {
    // The number of results per call is limited, so that requests are read in between.
    auto remaining_count = max_results_per_flush;
    socket.buffer_writes();
    const auto send_result = try_invoke([&] {
      for (; remaining_count > 0; --remaining_count) {
        const auto result = take_next_result(cursor, *behavior);
        if (!result) break;
        behavior->send_result(socket, *result);
      }
    });
    socket.flush();
    throw_if_error(send_result);
    return remaining_count == 0 ? milliseconds{0} : std::chrono::hours{24};
  });
  ship::message_reader requests{[&](char* output, std::size_t byte_count) { return socket.read(output, byte_count); }};
  for (;; requests.finish_message())
    if (const auto status = handle_request(requests.peek(limits::mib), cursor, *behavior))
      behavior->send_status(socket, *status);
}

std::optional<model::node_status> replay_server::handle_request(std::string_view message, client_cursor& cursor,
                                                                node_behavior& behavior) {
  windlass::cursor input{message};
  const std::lock_guard lock{mutex_};
  switch (input.read<ship::request_kind>()) {
    case ship::request_kind::blocks: {
      auto request = ship::read_blocks_request(input);
      behavior.on_request(request);
      cursor.on_blocks_request(request, content_.chain);
      return std::nullopt;
    }
    case ship::request_kind::ack: {
      cursor.add_credit(input.read<std::uint32_t>());
      return std::nullopt;
    }
    case ship::request_kind::status: break;
    default: throw_malformed("only the v0 requests are served");
  }
  // A real node completes a switch to another branch even if no client is reading.
  while (!content_.pending_blocks.empty() && content_.chain.get_head().position.num < content_.highest_block_num)
    content_.apply_next_block();
  return content_.chain.get_status();
}

std::optional<outgoing_result> replay_server::take_next_result(client_cursor& cursor, node_behavior& behavior) {
  const std::lock_guard lock{mutex_};
  behavior.on_before_result(cursor, content_.chain);
  while (content_.advances_on_demand && !content_.pending_blocks.empty() && cursor.is_waiting_for_block(content_.chain))
    content_.apply_next_block();
  return cursor.take_next_result(content_.chain);
}

}  // namespace windlass::replay
