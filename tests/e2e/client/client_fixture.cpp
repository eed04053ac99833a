#include "tests/e2e/client/client_fixture.hpp"

#include <algorithm>

#include "runtime/client/stream_state.hpp"
#include "runtime/decoder/msgpack_format.hpp"
#include "runtime/redis/checkpoint.hpp"

namespace windlass::test {
namespace {

digest get_test_chain_id() {
  return parse_digest(forks_chain_id).value_or(digest{});
}

}  // namespace

std::string make_action_event(std::string_view id, std::uint32_t block_num, std::string_view extra_fields) {
  return fmt::format(R"({{"kind":"action","block_num":{}{},"event_id":"{}"}})", block_num, extra_fields, id);
}

std::string make_fork_event(std::uint32_t new_head, std::uint32_t forked_from_block) {
  return fmt::format(R"({{"kind":"fork","forked_from_block":{},"new_head_block_id":"{:08x}{:056}","event_id":"fork"}})",
                     forked_from_block, new_head, 0);
}

string_list make_event_ids(int first, int last) {
  string_list ids;
  for (int number = first; number <= last; ++number) ids.push_back(fmt::format("e{}", number));
  return ids;
}

std::string get_value_at_pointer(std::string_view json, std::string_view pointer) {
  return client::event{json}.field(pointer).value_or("(none)");
}

string_list parse_event_ids(std::string_view lines) {
  auto ids = split_lines(lines);
  for (auto& line : ids) line = get_value_at_pointer(line, "/event_id");
  return ids;
}

client_fixture::client_fixture(const std::string& key_prefix, const std::string& job_name)
    : job{job_name},
      keys{key_prefix, get_test_chain_id(), job_name},
      config_path{files.write_file("windlass.yaml",
                                   fmt::format("ship: {{url: 'ws://127.0.0.1:{}'}}\nchain: {{id: '{}'}}\n"
                                               "redis: {{url: '{}', keyPrefix: '{}'}}\n",
                                               find_free_port(), forks_chain_id, redis.get_url(), key_prefix))} {}

std::string client_fixture::add_entry(std::string_view json) {
  return redis.call({"XADD", keys.stream, "*", "data", json}).text;
}

void client_fixture::add_actions(const string_list& ids, std::uint32_t block_num) {
  for (const auto& id : ids)
    redis.get_connection().send({"XADD", keys.stream, "*", "data", make_action_event(id, block_num)});
  redis.get_connection().discard_replies(ids.size(), 0);
}

void client_fixture::add_msgpack_rows(std::uint32_t block_num, std::uint64_t row_count) {
  model::encoded_events entry;
  decoder::msgpack_format format{entry, get_test_chain_id()};
  format.begin_block({block_num, {}}, 0);
  for (std::uint64_t key = 1; key <= row_count; ++key) {
    ship::contract_row row;
    row.primary_key = key;
    format.begin_row(row);
    abi::msgpack_writer{entry.payloads}.begin_object(0);
    format.begin_annotations();
    format.end_row(row, decoder::row_change::present);
  }
  format.end_block(true);
  redis.call({"XADD", keys.stream, "*", "msgpack", entry.payloads.view(), "first", "0"});
}

std::string client_fixture::add_fork(std::uint32_t last_valid_block) {
  auto id = add_entry(make_fork_event(last_valid_block + 1, last_valid_block));
  redis.call({"ZADD", keys.forks, std::to_string(last_valid_block), id});
  return id;
}

void client_fixture::set_indexed_range(std::uint32_t first_block, std::uint32_t last_block) {
  redis.get_connection().call(redis::make_checkpoint_command(
      keys.checkpoint, {.first_block = first_block, .block = model::block_position{last_block, {}}}));
  redis.call({"HSET", keys.sync, "block_num", std::to_string(last_block)});
}

void client_fixture::trim_through(const std::string& last_id, const std::string& pending_id) {
  constexpr std::string_view script = R"(
redis.call('XTRIM', KEYS[1], 'MINID', ARGV[3] == '' and ARGV[2] or ARGV[3])
for _, entry in ipairs(redis.call('XRANGE', KEYS[1], '-', ARGV[1])) do
  if entry[1] ~= ARGV[3] then redis.call('XDEL', KEYS[1], entry[1]) end
end
redis.call('SET', KEYS[2], ARGV[2]))";
  const auto boundary = client::format_entry_id(client::parse_entry_id(last_id) + 1);
  redis.call({"EVAL", script, "2", keys.stream, keys.trimmed, last_id, boundary, pending_id});
}

void client_fixture::run_indexer(std::string_view capture_path, std::uint32_t last_block,
                                 std::string_view extra_settings, string_list indexer_arguments) {
  const auto port = std::to_string(find_free_port());
  const process node{{get_program_path("windlass"), "replay", get_source_path(capture_path), "--port", port}};
  node.wait_for_output(port);
  config_path =
      files.write_file("windlass.yaml", fmt::format("ship: {{url: 'ws://127.0.0.1:{}'}}\nredis: {{url: '{}'}}\n"
                                                    "start: {{from: first}}\nstop: {{after: {}}}\n{}\n",
                                                    port, redis.get_url(), last_block, extra_settings));
  if (const auto result = run_command(std::move(indexer_arguments)); result.status != 0)
    throw operation_error{error_kind::internal, "the indexer failed: {}{}", result.out, result.err};
  keys = {"", redis::find_indexed_chains(redis.get_connection(), "").at(0), job};
}

string_list client_fixture::make_command_line(string_list arguments) const {
  if (!job.empty()) arguments.insert(arguments.begin() + 1, {"--job", job});
  arguments.insert(arguments.begin() + 1, {"--config", config_path});
  arguments.insert(arguments.begin(), get_program_path("windlass"));
  return arguments;
}

string_list client_fixture::drain_subscription(const std::string& subscription_id,
                                               const string_list& extra_arguments) const {
  string_list arguments{"subscribe", "--no-follow", "--sub-id", subscription_id};
  arguments.append_range(extra_arguments);
  const auto result = run_command(arguments);
  return result.status == 0 ? parse_event_ids(result.out) : string_list{result.err};
}

client::source client_fixture::get_source() const {
  return {.redis_url = redis.get_url(), .key_prefix = keys.prefix, .chain_id = keys.chain_id_hex, .job = job};
}

std::int64_t client_fixture::get_pending_count(const std::string& group) {
  return redis.call({"XPENDING", keys.stream, group})[0].number;
}

client::options make_drain_options(std::string subscription_id) {
  return {.subscription_id = std::move(subscription_id),
          .start = client::start_point::oldest(),
          .follow = false,
          .retry_pause = milliseconds{1},
          .log = [](std::string_view) {}};
}

void fail_all_events(const client_fixture& fixture, const std::string& id, const std::string& cause) {
  auto options = make_drain_options(id);
  options.max_attempts = 1;
  client::consumer{fixture.get_source(), options}.run([&](const client::event& event) {
    if (event.kind != client::event_kind::fork) throw std::runtime_error{cause};
  });
}

background_consumer::background_consumer(const client_fixture& fixture, client::options options, client::handler handle)
    : consumer_{fixture.get_source(), add_log_capture(std::move(options))}, thread_{[this, handle = std::move(handle)] {
        const auto result = try_invoke([&] {
          consumer_.run([&](const client::event& event) {
            if (handle) handle(event);
            const std::lock_guard lock{mutex_};
            handled_ids_.push_back(get_value_at_pointer(event.json, "/event_id"));
          });
        });
        const std::lock_guard lock{mutex_};
        handled_ids_.push_back("ended: " + (result ? "" : result.error().message));
      }} {}

background_consumer::~background_consumer() {
  consumer_.stop();
  thread_.join();
}

client::options background_consumer::add_log_capture(client::options options) {
  options.follow = true;
  options.log = [this](std::string_view line) {
    const std::lock_guard lock{mutex_};
    log_.append(line).push_back('\n');
  };
  return options;
}

string_list background_consumer::get_handled_ids() const {
  const std::lock_guard lock{mutex_};
  return handled_ids_;
}

string_list background_consumer::wait_for_event(const std::string& id) const {
  wait_until([&] { return std::ranges::contains(get_handled_ids(), id); });
  return get_handled_ids();
}

std::string background_consumer::wait_for_error() const {
  const bool has_ended =
      wait_until([&] { return !get_handled_ids().empty() && get_handled_ids().back().starts_with("ended: "); });
  return has_ended ? get_handled_ids().back() : "still running";
}

bool background_consumer::wait_for_log_facts(const fact_list& facts) const {
  return wait_until([&] {
    const std::lock_guard lock{mutex_};
    return has_facts(log_, facts);
  });
}

}  // namespace windlass::test
