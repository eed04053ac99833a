// The job that the pool sends to a decoder host, and the result that the host returns.
#pragma once

#include "runtime/model/batch.hpp"

namespace windlass::model {

/// The difference between the catalog of a host's previous job and that of this one.
struct catalog_update {
  bool is_complete = false;
  std::vector<catalog_edit> edits;
};

struct decode_job {
  std::shared_ptr<const model::batch> batch;  ///< Only its sequence number and blocks cross the network.
  std::optional<decoder_settings> settings;   ///< Set in a host's first job of an epoch.
  catalog_update observed;
  catalog_update fetched;
  std::vector<abi_blob_ptr> abis;  ///< New ABIs, and those that the host reported as missing.

  /// Returns the catalogs to decode with, given those of the host's previous job. A host in the indexer's process
  /// shares the batch's own catalog.
  abi_catalogs update_catalogs(abi_catalogs previous, bool is_local_host) const {
    if (settings) previous = {};
    abi_catalogs updated{.observed = previous.observed.copy_with_edits(observed.edits),
                         .fetched = previous.fetched.copy_with_edits(fetched.edits)};
    updated.observed.is_complete = observed.is_complete;
    if (is_local_host) updated.observed = batch->abis;
    return updated;
  }
};

struct decode_job_result {
  std::uint64_t seq = 0;
  std::shared_ptr<const encoded_events> events;  ///< Valid only if `missing_abis` is empty.
  model::missing_abis missing_abis;
};

}  // namespace windlass::model
