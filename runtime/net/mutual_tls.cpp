#include "runtime/net/mutual_tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>

namespace windlass::net {
namespace {

/// Returns the poll event to wait for before retrying a failed call, or 0 if the failure is permanent.
short get_required_poll_event(const SSL* ssl, int result) {
  const int error = SSL_get_error(ssl, result);
  return static_cast<short>(error == SSL_ERROR_WANT_READ ? POLLIN : error == SSL_ERROR_WANT_WRITE ? POLLOUT : 0);
}

template <class Bytes>
std::optional<std::size_t> transfer_bytes(int (*ssl_function)(SSL*, Bytes*, std::size_t, std::size_t*), SSL* ssl,
                                          Bytes* bytes, std::size_t count) {
  // The error queue is per thread, so a stale error from another connection would fail this one.
  ERR_clear_error();
  std::size_t transferred_bytes = 0;
  const int result = ssl_function(ssl, bytes, count, &transferred_bytes);
  if (result != 1 && get_required_poll_event(ssl, result) == 0) return std::nullopt;
  return transferred_bytes;
}

std::string describe_handshake_failure(const SSL* ssl) {
  if (const auto verify_result = SSL_get_verify_result(ssl); verify_result != X509_V_OK)
    return fmt::format("the peer's certificate is not valid under the configured CA ({})",
                       X509_verify_cert_error_string(verify_result));
  const char* const reason = ERR_reason_error_string(ERR_peek_error());
  return fmt::format("the TLS handshake failed ({})", reason != nullptr ? reason : "the connection was closed");
}

/// Returns the result that a peer with the same CA would get from verifying the local certificate.
int verify_own_certificate(SSL_CTX* context) {
  const std::unique_ptr<X509_STORE_CTX, void (*)(X509_STORE_CTX*)> store_context{X509_STORE_CTX_new(),
                                                                                 X509_STORE_CTX_free};
  STACK_OF(X509)* intermediates = nullptr;
  SSL_CTX_get0_chain_certs(context, static_cast<void*>(&intermediates));
  X509_STORE_CTX_init(store_context.get(), SSL_CTX_get_cert_store(context), SSL_CTX_get0_certificate(context),
                      intermediates);
  X509_verify_cert(store_context.get());
  return X509_STORE_CTX_get_error(store_context.get());
}

}  // namespace

std::optional<std::size_t> tls_session::read(void* out, std::size_t count) {
  return transfer_bytes(SSL_read_ex, ssl_.get(), out, count);
}

std::optional<std::size_t> tls_session::write(const void* bytes, std::size_t count) {
  return transfer_bytes(SSL_write_ex, ssl_.get(), bytes, count);
}

std::size_t tls_session::get_buffered_bytes() const {
  return static_cast<std::size_t>(SSL_pending(ssl_.get()));
}

mutual_tls::mutual_tls(const std::string& cert_path, const std::string& key_path, const std::string& ca_path)
    : context_{load_tls_context(cert_path, key_path)} {
  auto* const context = context_.get();
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  constexpr auto invalid = error_kind::invalid_config;
  if (SSL_CTX_load_verify_file(context, ca_path.c_str()) != 1)
    throw operation_error{invalid, "{} is not a readable PEM certificate", ca_path};
  if (const auto verify_result = verify_own_certificate(context); verify_result != X509_V_OK)
    throw operation_error{invalid, "{} is not valid under {} ({})", cert_path, ca_path,
                          X509_verify_cert_error_string(verify_result)};
}

tls_session mutual_tls::perform_handshake(int socket, role local_role, const stream_options& options) const {
  tls_session session;
  session.ssl_.reset(SSL_new(context_.get()), SSL_free);
  auto* const ssl = session.ssl_.get();
  SSL_set_fd(ssl, socket);
  for (const auto deadline = steady::now() + options.timeout; steady::now() < deadline;) {
    const int result = local_role == role::server ? SSL_accept(ssl) : SSL_connect(ssl);
    if (result == 1) return session;
    const auto event = get_required_poll_event(ssl, result);
    if (event == 0) throw operation_error{error_kind::peer_unreachable, "{}", describe_handshake_failure(ssl)};
    options.cancellation->wait(socket, event, std::chrono::ceil<milliseconds>(deadline - steady::now()));
  }
  throw operation_error{error_kind::peer_unreachable, "the TLS handshake took more than {} ms",
                        options.timeout.count()};
}

}  // namespace windlass::net
