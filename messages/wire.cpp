// CAF 0.17 serializes only strings in bulk and does not support std::optional. Each type therefore lists its fields
// here once, and the same list both writes and reads them as raw bytes. The handshake ensures that both ends run the
// same version.
#include "messages/wire.hpp"

#include <caf/binary_deserializer.hpp>
#include <caf/sec.hpp>
#include <caf/serializer.hpp>

#include "runtime/base/cursor.hpp"

namespace windlass::msg {
namespace {

void visit_fields(auto& archive, operation_error& x) {
  archive(x.kind, x.message);
}
void visit_fields(auto& archive, model::abi_blob& x) {
  archive(x.hash, x.packed);
}
void visit_fields(auto& archive, model::known_abi& x) {
  archive(x.hash, x.guessed_through_block, x.guessed_hash, x.is_unknown, x.is_unverified);
}
void visit_fields(auto& archive, model::catalog_edit& x) {
  archive(x.account, x.abi);
}
void visit_fields(auto& archive, model::filter_rule& x) {
  archive(x.contract, x.action, x.table, x.receiver, x.actor);
}
void visit_fields(auto& archive, model::publish_policy& x) {
  archive(x.contracts, x.include, x.exclude, x.includes_notifications, x.native_tables, x.includes_block_events,
          x.format, x.number_format);
}
void visit_fields(auto& archive, model::decoder_settings& x) {
  archive(x.chain_id, x.handshake, x.policy, x.fails_on_unknown_abi);
}
void visit_fields(auto& archive, model::snapshot_chunk& x) {
  archive(x.deltas_bytes, x.progress, x.preceding_event_count, x.first_row_index, x.is_last);
}
void visit_fields(auto& archive, model::block_metadata& x) {
  archive(x.position, x.previous_id, x.slot, x.producer, x.node_head, x.node_irreversible, x.fork, x.chunk);
}
void visit_fields(auto& archive, model::block& x) {
  archive(x.metadata, x.traces, x.deltas);
}
void visit_fields(auto& archive, model::encoded_events& x) {
  archive(x.payloads, x.entries, x.block_ends, x.counts, x.failure);
}
void visit_fields(auto& archive, model::batch& x) {
  archive(x.seq, x.blocks);
}
void visit_fields(auto& archive, model::actor_status& x) {
  archive(x.name, x.host, x.depth, x.state, x.is_hung, x.mailbox_size, x.restart_count, x.credit, x.in_flight_count,
          x.rate, x.rate_unit, x.last_error);
}
void visit_fields(auto& archive, model::catalog_update& x) {
  archive(x.is_complete, x.edits);
}
void visit_fields(auto& archive, model::decode_job& x) {
  archive(x.batch, x.settings, x.observed, x.fetched, x.abis);
}
void visit_fields(auto& archive, model::missing_abis& x) {
  archive(x.accounts, x.hashes);
}
void visit_fields(auto& archive, model::decode_job_result& x) {
  archive(x.seq, x.events, x.missing_abis);
}
void visit_fields(auto& archive, decode_request& x) {
  archive(x.epoch, x.job);
}
void visit_fields(auto& archive, decode_response& x) {
  archive(x.epoch, x.result);
}
void visit_fields(auto& archive, host_heartbeat& x) {
  archive(x.name, x.decoder_count);
}
void visit_fields(auto& archive, scale_request& x) {
  archive(x.host, x.decoder_count);
}
void visit_fields(auto& archive, scale_response& x) {
  archive(x.succeeded, x.message);
}
void visit_fields(auto& archive, status_request& x) {
  archive(x.timeout_ms);
}
void visit_fields(auto& archive, status_tree& x) {
  archive(x.actors);
}

/// A type that is serialized as its memory representation. A vector of them is copied in bulk.
template <class T>
concept raw_serializable = std::is_arithmetic_v<T> || std::is_enum_v<T> ||
                           one_of<T, digest, model::block_position, model::entry_extent, model::event_counts>;

template <class Processor>
class wire_archive {
 public:
  explicit wire_archive(Processor& processor) : processor_{processor} {}

  void operator()(auto&... values) { (process_value(values), ...); }

 private:
  static constexpr bool is_loading = Processor::writes_state;

  void process_bytes(void* bytes, std::size_t count) {
    if (count > 0 && processor_.apply_raw(count, bytes)) throw_malformed("a message is truncated");
  }

  /// Writes or reads an item count. Checks a received count against the remaining bytes before anything is allocated.
  std::size_t process_count(std::size_t count, std::size_t min_item_bytes) {
    process_value(count);
    if constexpr (is_loading)
      if (count > dynamic_cast<caf::binary_deserializer&>(processor_).remaining() / min_item_bytes)
        throw_malformed("a message is truncated");
    return count;
  }

  template <class T>
  void process_value(T& value) {
    if constexpr (raw_serializable<T>)
      process_bytes(&value, sizeof value);
    else
      visit_fields(*this, value);
  }

  void process_value(buffer& bytes) {
    const auto size = process_count(bytes.size(), 1);
    if constexpr (is_loading) bytes.commit(bytes.reserve(size) + size);
    process_bytes(bytes.data(), size);
  }

  template <class List>
    requires one_of<List, std::string, std::vector<typename List::value_type>>
  void process_value(List& items) {
    using item_type = typename List::value_type;
    const auto count =
        process_count(items.size(), raw_serializable<item_type> ? sizeof(item_type) : sizeof(std::size_t));
    if constexpr (is_loading) items.resize(count);
    if constexpr (raw_serializable<item_type>)
      process_bytes(items.data(), count * sizeof(item_type));
    else
      for (auto& item : items) process_value(item);
  }

  template <class T>
  void process_value(std::optional<T>& value) {
    std::uint8_t has_value = value.has_value();
    process_value(has_value);
    if (has_value != 0) process_value(is_loading ? value.emplace() : *value);
  }

  template <class T>
  void process_value(std::shared_ptr<const T>& value) {
    if constexpr (is_loading) value = std::make_shared<T>();
    process_value(const_cast<T&>(*value));  // Only a newly created, unshared object is modified.
  }

  Processor& processor_;
};

caf::error process_message(auto& processor, auto& message) {
  return try_invoke([&] { wire_archive{processor}(message); }) ? caf::error{} : caf::sec::end_of_stream;
}

}  // namespace

template <network_message T>
caf::error inspect(caf::serializer& sink, T& message) {
  return process_message(sink, message);
}

template <network_message T>
caf::error inspect(caf::deserializer& source, T& message) {
  return process_message(source, message);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define WINDLASS_INSTANTIATE(type)                      \
  template caf::error inspect(caf::serializer&, type&); \
  template caf::error inspect(caf::deserializer&, type&)
// NOLINTEND(bugprone-macro-parentheses)
WINDLASS_INSTANTIATE(decode_request);
WINDLASS_INSTANTIATE(decode_response);
WINDLASS_INSTANTIATE(host_heartbeat);
WINDLASS_INSTANTIATE(scale_request);
WINDLASS_INSTANTIATE(scale_response);
WINDLASS_INSTANTIATE(status_request);
WINDLASS_INSTANTIATE(status_tree);

}  // namespace windlass::msg
