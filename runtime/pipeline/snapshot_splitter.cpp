#include "runtime/pipeline/snapshot_splitter.hpp"

#include "runtime/base/temporary_file.hpp"
#include "runtime/ship/state_snapshot.hpp"

namespace windlass::pipeline {
namespace {

class snapshot_splitter {
 public:
  snapshot_splitter(model::block block, const decoder::filter& filter, batcher& output)
      : filter_{filter},
        batcher_{output},
        metadata_{block.metadata},
        chunk_state_{block.metadata.chunk.value()},
        traces_{std::move(block.traces)} {
    ship::trace_reader reader;
    reader.open(traces_.view());
    for (auto actions = reader.read_next_transaction(); !actions.empty(); actions = reader.read_next_transaction())
      for (const auto* action : actions) event_count_ += filter_.matches(*action) ? 1U : 0U;
    if (chunk_state_.progress > 0) {
      traces_.clear();
      chunk_state_.preceding_event_count = event_count_;
    }
  }

  void split_tables(ship::message_reader& in) {
    batcher_.begin_snapshot(metadata_.position.num);
    for (auto table_count = in.read_varuint(); table_count > 0; --table_count) {
      const auto header = ship::read_table_header(in);
      const std::string table{header.table_name};
      if (table == ship::account_table && traces_.size() > 0 && event_count_ > 0)
        spool_account_table(in, header.row_count);
      else
        read_table(in, table, header.row_count, table == ship::account_table);
    }
    send_rows(true);
  }

 private:
  /// The actions are published first but need the ABIs in this table, which can be too large to keep in memory. The
  /// table is therefore spooled to a temporary file and read twice.
  void spool_account_table(ship::message_reader& in, std::uint32_t row_count) {
    temporary_file spool;
    for (std::uint32_t i = 0; i < row_count; ++i) {
      const auto row = ship::read_row(in);
      record_abi(row);
      spool.write(packer{}.write_value(row.is_present).write_prefixed_bytes(row.bytes).str());
    }
    spool.rewind();
    ship::message_reader spool_reader{[&](char* output, std::size_t count) { return spool.read(output, count); }};
    read_table(spool_reader, std::string{ship::account_table}, row_count, false);
  }

  void read_table(ship::message_reader& in, const std::string& table, std::uint32_t row_count, bool contains_abis) {
    const bool is_contract_table = table == ship::contract_row_table;
    const bool is_table_selected = is_contract_table || filter_.matches_native_table(table);
    for (std::uint32_t index = 0; index < row_count; ++index, ++progress_) {
      const auto row = ship::read_row(in);
      if (contains_abis) record_abi(row);
      if (!is_table_selected || (is_contract_table && !filter_.matches(ship::read_contract_row(row.bytes)))) continue;
      if (progress_ < chunk_state_.progress) {
        ++event_count_;
        chunk_state_.preceding_event_count = event_count_;
        continue;
      }
      // A chunk is sent only when another event is certain to follow, so the last chunk always contains the last event
      // of the block.
      if (row_count_ > 0 && (table != table_ || rows_.size() >= limits::batch_bytes)) send_rows(false);
      if (row_count_ == 0) {
        table_ = table;
        chunk_state_.first_row_index = index;
      }
      ++row_count_;
      rows_.append(packer{}.write_value(row.is_present).write_varuint(row.bytes.size()).str());
      rows_.append(row.bytes);
      ++event_count_;
    }
  }

  void record_abi(const ship::row& account_row) {
    batcher_.add_abi(metadata_.position.num, ship::read_account_row(account_row));
    if (batcher_.get_open_batch_bytes() >= limits::batch_bytes) send_chunk({});
  }

  void send_rows(bool is_last) {
    model::block chunk{.traces = std::exchange(traces_, {})};
    if (row_count_ > 0) {
      chunk.deltas.append(
          packer{}.write_varuint(1).write_varuint(0).write_prefixed_bytes(table_).write_varuint(row_count_).str());
      row_count_ = 0;
      chunk.deltas.append(rows_.view());
      rows_.clear();
    }
    chunk_state_.progress = progress_;
    chunk_state_.is_last = is_last;
    send_chunk(std::move(chunk));
    chunk_state_.preceding_event_count = event_count_;
  }

  void send_chunk(model::block chunk) {
    chunk.metadata = metadata_;
    chunk.metadata.chunk = chunk_state_;
    metadata_.fork = model::fork_cause::none;
    batcher_.add_chunk(std::move(chunk));
  }

  const decoder::filter& filter_;
  batcher& batcher_;
  model::block_metadata metadata_;
  model::snapshot_chunk chunk_state_;
  std::uint64_t progress_ = 1;
  std::uint64_t event_count_ = 0;

  // The chunk that is being filled.
  buffer traces_;
  std::string table_;
  buffer rows_;
  std::uint32_t row_count_ = 0;
};

}  // namespace

void split_snapshot(model::block block, ship::message_reader& deltas, const decoder::filter& filter, batcher& output) {
  snapshot_splitter{std::move(block), filter, output}.split_tables(deltas);
}

}  // namespace windlass::pipeline
