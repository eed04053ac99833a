// Valid inputs for each target, extracted from a capture or generated. targets.cpp documents their layouts.
#pragma once

#include "tests/fuzz/targets.hpp"

namespace windlass::fuzz {

/// The bits of the first byte of an input to the target `results`.
enum result_option : unsigned char {
  with_state_snapshot = 1,
  with_block_events = 2,
  with_filter = 4,
  with_short_reads = 8
};

input_list make_result_seeds();
input_list make_abi_seeds();
input_list make_payload_seeds();
input_list make_capture_seeds();
input_list make_entry_seeds();
input_list make_api_message_seeds();

}  // namespace windlass::fuzz
