#include "absl/log/check.h"
#include "client/bench/measure.h"
#include "grpcpp/grpcpp.h"
#include "lib/wire/transport.h"
#include "peercopy/client.h"
#include "peercopy/v1/peercopy.grpc.pb.h"
#include "tests/benchmarks/baselines.h"

namespace peercopy::bench {
namespace {

class EmptyService final : public v1::PeerCopyService::Service {
  grpc::Status Copy(grpc::ServerContext* /*context*/,
                    const v1::CopyRequest* /*request*/,
                    v1::CopyResponse* /*response*/) override {
    return grpc::Status::OK;
  }
};

double TimeCalls(const std::string& endpoint, const v1::CopyRequest& request) {
  const auto stub = v1::PeerCopyService::NewStub(
      grpc::CreateChannel(endpoint, grpc::InsecureChannelCredentials()));
  return MedianSeconds([&] {
           grpc::ClientContext context;
           v1::CopyResponse response;
           return wire::FromGrpc(stub->Copy(&context, request, &response),
                                 context);
         })
      .value();
}

}  // namespace

void ServeEmptyCalls(const std::string& endpoint) {
  EmptyService service;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(endpoint, grpc::InsecureServerCredentials())
      .RegisterService(&service);
  builder.BuildAndStart()->Wait();
}

double EmptyCall(const std::string& endpoint) {
  return TimeCalls(endpoint, {});
}

double StockCopyCall(const std::string& endpoint, uint64_t size) {
  const Client client = Client::Connect({endpoint}).value();
  const Lease lease = client.OpenLease().value();
  const RandomBytes bytes(size);
  const BufferInfo source =
      client.Put({.lease_id = lease.id()}, bytes.span()).value().buffer;
  const BufferInfo destination =
      client.Allocate({.lease_id = lease.id()}, size).value();
  v1::CopyRequest request;
  request.mutable_copy()->mutable_source()->set_id(source.id);
  request.mutable_copy()->mutable_destination()->set_id(destination.id);
  const double seconds = TimeCalls(endpoint, request);
  CHECK_EQ(client.Checksum(destination).value().xxh3, bytes.Hash());
  return seconds;
}

}  // namespace peercopy::bench
