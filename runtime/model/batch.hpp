// The unit of work between the reader, the decoders and the Publisher.
#pragma once

#include <memory>
#include <vector>

#include "runtime/base/time.hpp"
#include "runtime/model/abi_catalog.hpp"
#include "runtime/model/block.hpp"
#include "runtime/model/encoded_events.hpp"
#include "runtime/model/publish_policy.hpp"

namespace windlass::model {

/// What happens to a stored ABI version once an irreversible block has superseded it.
enum class abi_retention : std::uint8_t {
  permanent,      ///< The version is part of an initial state snapshot, and is never deleted.
  within_budget,  ///< The account passes the filter.
  until_superseded,
};

/// The ABI that an account has from the end of block `block_num`.
struct abi_version {
  std::uint32_t block_num = 0;
  name account{};
  abi_blob_ptr abi;  ///< Null if the account has no ABI.
  abi_retention retention = abi_retention::permanent;
};

struct batch {
  std::uint64_t seq = 0;  ///< The index in the reader's order. Block numbers repeat after a fork.
  std::vector<block> blocks;
  /// The ABIs that are active before the first block. A snapshot chunk that needs ABIs has those of its own block.
  abi_catalog abis;
  std::vector<abi_version> abi_versions;  ///< The ABI changes in `blocks`, which are committed with the events.
  std::size_t bytes = 0;                  ///< The size that counts against the credit window.
};

/// The complete configuration of a decoder. It is valid for one connection to a node.
struct decoder_settings {
  digest chain_id{};
  std::string handshake;
  publish_policy policy;
  bool fails_on_unknown_abi = false;
};

/// ABIs that were fetched from the chain API or read from parser2's keys.
struct fetched_abis {
  std::vector<catalog_edit> accounts;
  std::vector<abi_blob_ptr> blobs;
  std::vector<catalog_edit> discarded;  ///< Unverified entries to delete.

  void append(const fetched_abis& other) {
    accounts.append_range(other.accounts);
    blobs.append_range(other.blobs);
    discarded.append_range(other.discarded);
  }
};

struct resolved_abis {
  fetched_abis fetched;                   ///< Newly fetched ABIs, which must be committed.
  std::vector<abi_blob_ptr> stored;       ///< The ABIs that were requested by hash.
  std::vector<block_position> api_heads;  ///< The head blocks that the chain API reported during the fetch.
};

struct decoded_batch {
  std::uint64_t seq = 0;
  std::size_t input_bytes = 0;
  std::vector<block_metadata> blocks;
  std::vector<abi_version> abi_versions;
  fetched_abis fetched;
  std::shared_ptr<const encoded_events> encoded;
  steady::time_point read_time;
};

}  // namespace windlass::model
