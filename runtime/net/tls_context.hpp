// Loads the certificate with which a host identifies itself.
#pragma once

#include <memory>
#include <string>

struct ssl_ctx_st;

namespace windlass::net {

using tls_context = std::shared_ptr<ssl_ctx_st>;

/// Returns a context for TLS 1.2 and later. Takes paths of PEM files, and throws an `invalid_config` error that
/// describes any problem with them.
tls_context load_tls_context(const std::string& cert_path, const std::string& key_path);

}  // namespace windlass::net
