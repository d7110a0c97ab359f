#ifndef PEERCOPY_LIB_WIRE_TLS_H_
#define PEERCOPY_LIB_WIRE_TLS_H_

// Mutual TLS. Both ends read their files again every few seconds, so that a
// certificate can be renewed under them.

#include <memory>

#include "absl/status/status.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/security/server_credentials.h"
#include "peercopy/types.h"

namespace peercopy::wire {

// Names the file at fault, which gRPC would not.
absl::Status CheckTlsFiles(const TlsFiles& files);

// Without files, these are for plain text.
std::shared_ptr<grpc::ServerCredentials> ServerCredentials(
    const TlsFiles& files);
std::shared_ptr<grpc::ChannelCredentials> ChannelCredentials(
    const TlsFiles& files);

}  // namespace peercopy::wire

#endif  // PEERCOPY_LIB_WIRE_TLS_H_
