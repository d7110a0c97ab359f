#include "lib/wire/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cstring>

#include "grpcpp/security/tls_certificate_provider.h"
#include "grpcpp/security/tls_credentials_options.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "peercopy/errors.h"

namespace peercopy::wire {
namespace {

void Watch(const TlsFiles& files,
           grpc::experimental::TlsCredentialsOptions& options) {
  constexpr unsigned kRefreshSeconds = 5;
  options.set_certificate_provider(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          files.key, files.cert, files.ca, kRefreshSeconds));
  options.watch_identity_key_cert_pairs();
  options.watch_root_certs();
  options.set_min_tls_version(TLS1_3);
}

absl::Status Unusable(std::string_view what, const std::string& path) {
  const unsigned long error = ERR_peek_error();
  const char* cause =
      ERR_SYSTEM_ERROR(error) ? std::strerror(ERR_GET_REASON(error))
      : ERR_GET_LIB(error) == ERR_LIB_X509 &&
              ERR_GET_REASON(error) != X509_R_NO_CERTIFICATE_OR_CRL_FOUND
          ? ERR_reason_error_string(error)
          : nullptr;
  ERR_clear_error();
  return Error(Reason::kInvalidRequest, "cannot use the TLS %s %s: %s", what,
               Quote(path),
               cause != nullptr
                   ? cause
                   : "it is not one in PEM form, or has a passphrase");
}

}  // namespace

absl::Status CheckTlsFiles(const TlsFiles& files) {
  // gRPC's threads may still be in a handshake when OpenSSL would clean up at
  // exit.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  if (files.cert.empty() || files.key.empty() || files.ca.empty()) {
    return Error(Reason::kInvalidRequest,
                 "mutual TLS needs all of tls-cert, tls-key and tls-ca");
  }
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> trial(
      SSL_CTX_new(TLS_method()), SSL_CTX_free);
  // OpenSSL would ask for a passphrase on the terminal.
  SSL_CTX_set_default_passwd_cb(trial.get(),
                                [](char*, int, int, void*) { return -1; });
  if (SSL_CTX_use_certificate_chain_file(trial.get(), files.cert.c_str()) !=
      1) {
    return Unusable("certificate", files.cert);
  }
  const X509* certificate = SSL_CTX_get0_certificate(trial.get());
  if (X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0) {
    return Error(Reason::kInvalidRequest, "the TLS certificate %s has expired",
                 Quote(files.cert));
  }
  if (SSL_CTX_use_PrivateKey_file(trial.get(), files.key.c_str(),
                                  SSL_FILETYPE_PEM) != 1 ||
      X509_check_private_key(certificate,
                             SSL_CTX_get0_privatekey(trial.get())) != 1) {
    return Unusable("key", files.key);
  }
  if (SSL_CTX_load_verify_file(trial.get(), files.ca.c_str()) != 1) {
    return Unusable("authority", files.ca);
  }
  return absl::OkStatus();
}

std::shared_ptr<grpc::ServerCredentials> ServerCredentials(
    const TlsFiles& files) {
  if (files.empty()) return grpc::InsecureServerCredentials();
  grpc::experimental::TlsServerCredentialsOptions options(nullptr);
  Watch(files, options);
  options.set_cert_request_type(
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  return grpc::experimental::TlsServerCredentials(options);
}

std::shared_ptr<grpc::ChannelCredentials> ChannelCredentials(
    const TlsFiles& files) {
  if (files.empty()) return grpc::InsecureChannelCredentials();
  grpc::experimental::TlsChannelCredentialsOptions options;
  Watch(files, options);
  return grpc::experimental::TlsCredentials(options);
}

}  // namespace peercopy::wire
