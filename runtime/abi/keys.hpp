// Public keys and signatures, whose length depends on their curve.
#pragma once

#include <string>

#include "runtime/base/buffer.hpp"
#include "runtime/base/cursor.hpp"

namespace windlass::abi {

enum class key_kind : std::uint8_t { public_key, signature };

struct packed_key {
  std::uint8_t curve = 0;  ///< K1, R1 or WebAuthn.
  std::string_view bytes;
};

/// Returns false if the curve is unknown or the data is truncated.
bool try_read_key(cursor& in, key_kind kind, packed_key& key);

/// Appends `PUB_K1_…`, `SIG_WA_…` and so on. The key must be within `limits::webauthn_bytes`.
void append_key(buffer& out, key_kind kind, const packed_key& key);

}  // namespace windlass::abi
