// Splits a state snapshot into chunks as it is received, and drops the rows that do not match the filter.
#pragma once

#include "runtime/decoder/filter.hpp"
#include "runtime/pipeline/batcher.hpp"
#include "runtime/ship/message_reader.hpp"

namespace windlass::pipeline {

/// `block` contains the metadata and the traces. Its `metadata.chunk` has the size of the deltas and the progress that
/// is already committed. `deltas` is positioned at the start of the deltas.
void split_snapshot(model::block block, ship::message_reader& deltas, const decoder::filter& filter, batcher& output);

}  // namespace windlass::pipeline
