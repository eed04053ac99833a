// Decodes blocks into encoded events. Decoding is a pure function, so any decoder on any host can process any batch,
// more than once if necessary.
#pragma once

#include "runtime/decoder/abi_lookup.hpp"
#include "runtime/decoder/filter.hpp"
#include "runtime/model/batch.hpp"
#include "runtime/model/decode_job.hpp"
#include "runtime/ship/protocol.hpp"

namespace windlass::decoder {

struct decode_result {
  model::encoded_events encoded;  ///< Valid only if `missing_abis` is empty.
  model::missing_abis missing_abis;
};

/// Immutable, and shared by the threads that decode.
class batch_decoder {
 public:
  explicit batch_decoder(model::decoder_settings decoder_settings)
      : settings{std::move(decoder_settings)}, protocol{settings.handshake}, filter{settings.policy} {}

  decode_result decode_blocks(std::span<const model::block> blocks, const model::abi_catalogs& catalogs,
                              abi::abi_cache& cache) const;
  model::decode_job_result decode_batch(const model::batch& batch, const model::abi_catalogs& catalogs,
                                        abi::abi_cache& cache) const;

  const model::decoder_settings settings;
  const ship::protocol protocol;
  const decoder::filter filter;
};

}  // namespace windlass::decoder
