#include "runtime/net/tls_context.hpp"

#include <openssl/ssl.h>

#include "runtime/base/error.hpp"

namespace windlass::net {

tls_context load_tls_context(const std::string& cert_path, const std::string& key_path) {
  tls_context context{SSL_CTX_new(TLS_method()), SSL_CTX_free};
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });  // Never prompt.
  constexpr auto invalid = error_kind::invalid_config;
  if (SSL_CTX_use_certificate_chain_file(context.get(), cert_path.c_str()) != 1)
    throw operation_error{invalid, "{} is not a readable PEM certificate", cert_path};
  if (SSL_CTX_use_PrivateKey_file(context.get(), key_path.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1)
    throw operation_error{invalid, "{} is not readable as the unencrypted key of {}", key_path, cert_path};
  return context;
}

}  // namespace windlass::net
