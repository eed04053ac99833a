// Limits the bytes that one contract's ABI adds to the output of one transaction, in which each notification repeats a
// payload.
#pragma once

#include <map>

#include "runtime/base/limits.hpp"
#include "runtime/base/name.hpp"

namespace windlass::decoder {

/// A budget for the whole block would let one transaction make the payloads of others fail, since any contract can call
/// or be notified by any other.
class transaction_budget {
 public:
  void reset() {
    if (!used_bytes_.empty()) [[unlikely]]
      used_bytes_.clear();
  }

  /// Counts only the bytes above `limits::payload_output_base_bytes`, so ordinary payloads never modify the map.
  void consume(name contract, std::size_t consumed_bytes) {
    if (consumed_bytes > limits::payload_output_base_bytes) [[unlikely]]
      used_bytes_[contract] += consumed_bytes - limits::payload_output_base_bytes;
  }

  bool is_exhausted(name contract) const {
    const auto found = used_bytes_.find(contract);
    return found != used_bytes_.end() && found->second >= limits::transaction_output_bytes;
  }

 private:
  std::map<name, std::size_t> used_bytes_;
};

}  // namespace windlass::decoder
