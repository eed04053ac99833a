#include "runtime/redis/connection.hpp"

#include <hiredis/hiredis.h>

#include "runtime/base/text.hpp"

namespace windlass::redis {
namespace {

/// The commands on the line of `script` that `error_reply` refers to. Redis 7.0 reports only the line number.
std::string find_script_commands(std::string_view script, std::string_view error_reply) {
  constexpr std::string_view line_prefix = "on @user_script:";
  constexpr std::string_view call_prefix = "call('";  // Some scripts have a local alias of `redis.call`.
  const auto position = error_reply.rfind(line_prefix);
  if (position == std::string_view::npos) return "";
  const auto digits = split_text(error_reply.substr(position + line_prefix.size()), '.')[0];
  const auto line_number = parse_number<std::size_t>(digits).value_or(0);
  const auto lines = split_text(script, '\n');
  if (line_number == 0 || line_number > lines.size()) return "";
  std::string commands;
  for (auto line = lines[line_number - 1]; line.contains(call_prefix);) {
    line.remove_prefix(line.find(call_prefix) + call_prefix.size());
    commands.append(commands.empty() ? "" : ", ").append(line.substr(0, line.find('\'')));
  }
  return commands;
}

}  // namespace

const reply& reply::get_field(std::string_view field_name) const {
  static const reply nil;
  for (std::size_t i = 0; i + 1 < items.size(); i += 2)
    if (items[i].text == field_name) return items[i + 1];
  return nil;
}

field_map reply::to_field_map() const {
  field_map field_values;
  for (std::size_t i = 0; i + 1 < items.size(); i += 2) field_values[items[i].text] = items[i + 1].text;
  return field_values;
}

operation_error parse_error_reply(std::string_view error_reply) {
  // Only the beginning identifies an error. The rest can quote keys, arguments and user names.
  constexpr std::string_view discarded_prefix = "EXECABORT Transaction discarded because of: ";
  const auto cause = error_reply.substr(error_reply.starts_with(discarded_prefix) ? discarded_prefix.size() : 0);
  const auto code = cause.substr(0, cause.find(' '));
  if (code == "OOM") return {error_kind::redis_out_of_memory, "Redis is out of memory: {}", error_reply};
  // Inside a script an ACL denial has the code ERR, with one text in Redis 7.0 and another from 7.2 and in Valkey.
  if (code == "NOPERM" || cause.starts_with("ERR The user executing the script ") ||
      cause.starts_with("ERR ACL failure in script"))
    return {error_kind::redis_auth, "Redis's ACL denies the user of redis.url a command or key: {}", error_reply};
  if (code == "NOAUTH" || code == "WRONGPASS")
    return {error_kind::redis_auth,
            "Redis rejected the credentials; check redis.password and the user's permissions: {}", error_reply};
  if (code == "WRONGTYPE")
    return {error_kind::redis_misconfigured, "a Redis key that windlass uses has the wrong type: {}", error_reply};
  if (code == "MOVED" || code == "CROSSSLOT")
    return {error_kind::redis_misconfigured, "Redis Cluster is not supported: {}", error_reply};
  if (cause.starts_with("ERR unknown command ") || cause.starts_with("ERR Unknown command called from script") ||
      cause.starts_with("ERR Unknown Redis command called from script"))
    return {error_kind::redis_misconfigured, "a required command is disabled in Redis: {}", error_reply};
  return {error_kind::redis_unavailable, "Redis returned an error: {}", error_reply};
}

/// Makes hiredis build `reply` objects directly, or build nothing while `is_discarding` is set.
struct connection::parser {
  parser() {
    builders.createString = [](const redisReadTask* task, char* text, std::size_t size) -> void* {
      auto* target = get_target_reply(task, task->type == REDIS_REPLY_ERROR ? reply::kind::error : reply::kind::text);
      if (target != &get_parser(task).ignored)
        target->text.assign(text, size);
      else if (const auto* const visit = get_parser(task).visit_string)
        (*visit)(get_depth(task), {text, size});
      get_parser(task).text_bytes += size;
      return target;
    };
    builders.createArray = [](const redisReadTask* task, auto count) -> void* {
      constexpr std::size_t max_reserved_count = 1024;  // A longer array grows as its items arrive.
      auto* target = get_target_reply(task, reply::kind::array);
      if (!get_parser(task).is_discarding)
        target->items.reserve(std::min(static_cast<std::size_t>(count), max_reserved_count));
      return target;
    };
    builders.createInteger = [](const redisReadTask* task, long long number) -> void* {
      auto* target = get_target_reply(task, reply::kind::integer);
      target->number = number;
      return target;
    };
    builders.createNil = [](const redisReadTask* task) -> void* { return get_target_reply(task, reply::kind::nil); };
    reader->privdata = this;
    reader->maxbuf = 0;
  }

  static parser& get_parser(const redisReadTask* task) { return *static_cast<parser*>(task->privdata); }

  static reply* get_target_reply(const redisReadTask* task, reply::kind type) {
    auto& self = get_parser(task);
    reply* target = &self.result;
    if (self.is_discarding) {
      const bool is_reported = type == reply::kind::error || (type == reply::kind::nil && task->parent == nullptr);
      if (!is_reported || self.result.is_error()) target = &self.ignored;
    } else if (self.text_bytes > self.max_text_bytes && self.is_truncated(task)) {
      target = &self.ignored;
    } else if (task->parent != nullptr) {
      target = &static_cast<reply*>(task->parent->obj)->items.emplace_back();
    }
    target->type = type;
    return target;
  }

  static std::size_t get_depth(const redisReadTask* task) {
    std::size_t depth = 0;
    for (const auto* ancestor = task->parent; ancestor != nullptr; ancestor = ancestor->parent) ++depth;
    return depth;
  }

  bool is_truncated(const redisReadTask* task) const {
    const auto depth = get_depth(task);
    return depth > 0 && (depth == truncation_depth || task->parent->obj == &ignored);
  }

  redisReplyObjectFunctions builders{};
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader{redisReaderCreateWithFunctions(&builders),
                                                              redisReaderFree};
  reply result;
  reply ignored;
  bool is_discarding = false;
  const string_visitor* visit_string = nullptr;  ///< Receives the discarded strings.
  std::size_t text_bytes = 0;
  std::size_t max_text_bytes = SIZE_MAX;
  std::size_t truncation_depth = 0;
};

connection::connection(const model::redis_options& options, cancellation_ptr cancellation)
    : transport_{options.url,
                 {.timeout = options.timeout,
                  .cancellation = std::move(cancellation),
                  .failure_kind = error_kind::redis_unreachable}},
      parser_{std::make_unique<parser>()} {
  const auto& password = options.password.empty() ? options.url.password : options.password;
  if (!password.empty()) {
    send({"AUTH", options.url.user.empty() ? "default" : options.url.user, password});
    // The error omits the reply, because the reply to an unknown command quotes the arguments.
    if (const auto response = receive_unchecked();
        response.is_error() && !response.text.starts_with("ERR max number of clients"))
      throw operation_error{error_kind::redis_auth, "{} rejected the user or password; check redis.password",
                            options.url.get_origin()};
  }
  if (const auto database = model::parse_redis_database(options.url); database != 0)
    call({"SELECT", std::to_string(database)});
}

connection::connection(connection&&) noexcept = default;
connection& connection::operator=(connection&&) noexcept = default;
connection::~connection() = default;

reply connection::call(arguments command) {
  return call_views(command);
}

reply connection::call(std::span<const std::string> command) {
  return call_views(std::vector<std::string_view>{std::from_range, command});
}

reply connection::call_views(std::span<const std::string_view> command) {
  send_views(command);
  auto response = receive_unchecked();
  if (!response.is_error()) return response;
  auto error = parse_error_reply(response.text);
  if (command.size() > 1 && command[0] == "EVAL")
    if (const auto commands = find_script_commands(command[1], response.text); !commands.empty())
      error.message += fmt::format(" That line calls {}", commands);
  throw operation_error{error};
}

void connection::send(arguments command) {
  send_views(command);
}

void connection::send(std::span<const std::string> command) {
  send_views(std::vector<std::string_view>{std::from_range, command});
}

void connection::send_views(std::span<const std::string_view> command) {
  std::vector<const char*> argument_pointers(command.size());
  std::vector<std::size_t> argument_sizes(command.size());
  for (std::size_t i = 0; i < command.size(); ++i) {
    argument_pointers[i] = command[i].empty() ? "" : command[i].data();
    argument_sizes[i] = command[i].size();
  }
  sds formatted = nullptr;
  if (redisFormatSdsCommandArgv(&formatted, static_cast<int>(command.size()), argument_pointers.data(),
                                argument_sizes.data()) < 0)
    throw std::bad_alloc{};
  const std::unique_ptr<char, void (*)(sds)> formatted_owner{formatted, redisFreeSdsCommand};
  output_buffer_.write(formatted, sdslen(formatted));
}

void connection::flush() {
  if (output_buffer_.size() > 0) transport_.write(output_buffer_.view());
  output_buffer_.clear();
}

void connection::parse_reply(std::size_t expected_bytes) {
  // hiredis moves its unread bytes after every kilobyte of replies, so the input is passed in small chunks.
  constexpr std::size_t chunk_bytes = 8192;
  for (void* parsed = nullptr;;) {
    if (redisReaderGetReply(parser_->reader.get(), &parsed) != REDIS_OK)
      transport_.throw_error("the reply is not valid in the Redis protocol");
    if (parsed != nullptr) return;
    transport_.set_expected_bytes(std::exchange(expected_bytes, 0));
    const auto bytes = transport_.peek().substr(0, chunk_bytes);
    redisReaderFeed(parser_->reader.get(), bytes.data(), bytes.size());
    transport_.consume(bytes.size());
  }
}

reply connection::receive_unchecked() {
  flush();
  parser_->is_discarding = false;
  parser_->result = {};
  parse_reply(0);
  return std::move(parser_->result);
}

reply connection::receive() {
  auto response = receive_unchecked();
  if (response.is_error()) throw parse_error_reply(response.text);
  return response;
}

reply connection::receive_truncated(std::size_t item_depth, std::size_t max_bytes) {
  parser_->text_bytes = 0;
  parser_->max_text_bytes = max_bytes;
  parser_->truncation_depth = item_depth;
  auto response = receive_unchecked();
  parser_->max_text_bytes = SIZE_MAX;
  if (response.is_error()) throw parse_error_reply(response.text);
  return response;
}

reply connection::discard_replies(std::size_t reply_count, std::size_t min_reply_bytes) {
  flush();
  parser_->is_discarding = true;
  parser_->result = {.type = reply::kind::text};
  for (auto remaining_count = reply_count; remaining_count > 0; --remaining_count)
    parse_reply((remaining_count - 1) * min_reply_bytes);
  return std::move(parser_->result);
}

void connection::receive_strings(const string_visitor& visit) {
  parser_->visit_string = &visit;
  const auto response = try_invoke([this] { return discard_replies(1, 0); });
  parser_->visit_string = nullptr;
  throw_if_error(response);
  if (response->is_error()) throw parse_error_reply(response->text);
}

field_map connection::read_info(std::string_view section) {
  field_map fields;
  const auto response = call({"INFO", section});
  for (const auto line : split_text(response.text, '\n'))
    if (const auto colon = line.find(':'); colon != std::string_view::npos)
      fields.emplace(line.substr(0, colon), trim_whitespace(line.substr(colon + 1)));
  return fields;
}

}  // namespace windlass::redis
