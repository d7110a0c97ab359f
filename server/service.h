#ifndef PEERCOPY_SERVER_SERVICE_H_
#define PEERCOPY_SERVER_SERVICE_H_

#include <cstdint>

#include "lib/memory/budget.h"
#include "lib/ops/engine.h"
#include "peercopy/v1/peercopy.grpc.pb.h"
#include "server/operations.h"
#include "server/request_log.h"

namespace peercopy {

// Turns each RPC into a verb or a look at the catalog. No handler blocks.
class Service final : public v1::PeerCopyService::CallbackService {
 public:
  // `message_bytes` bounds the data that has been read but not yet sent. Half
  // as much may wait to be written, which leaves gRPC room for other calls.
  Service(Engine& engine, uint64_t message_bytes)
      : engine_(engine),
        requests_(message_bytes / 2),
        replies_(message_bytes),
        operations_(engine) {}

#define PEERCOPY_UNARY(Method)                                           \
  grpc::ServerUnaryReactor* Method(grpc::CallbackServerContext* context, \
                                   const v1::Method##Request* request,   \
                                   v1::Method##Response* response) override
  PEERCOPY_UNARY(GetServerInfo);
  PEERCOPY_UNARY(GetTopology);
  PEERCOPY_UNARY(CreateKernel);
  PEERCOPY_UNARY(ListKernels);
  PEERCOPY_UNARY(DestroyKernel);
  PEERCOPY_UNARY(AllocateBuffer);
  PEERCOPY_UNARY(GetBuffer);
  PEERCOPY_UNARY(ListBuffers);
  PEERCOPY_UNARY(ResizeBuffer);
  PEERCOPY_UNARY(PublishBuffer);
  PEERCOPY_UNARY(FreeBuffer);
  PEERCOPY_UNARY(Write);
  PEERCOPY_UNARY(Read);
  PEERCOPY_UNARY(Fill);
  PEERCOPY_UNARY(Checksum);
  PEERCOPY_UNARY(Copy);
  PEERCOPY_UNARY(CopyBatch);
  PEERCOPY_UNARY(Broadcast);
  PEERCOPY_UNARY(StartCopy);
  PEERCOPY_UNARY(GetOperation);
  PEERCOPY_UNARY(WaitOperation);
  PEERCOPY_UNARY(CancelOperation);
  PEERCOPY_UNARY(RaiseCounter);
  PEERCOPY_UNARY(ListCounters);
  PEERCOPY_UNARY(RemoveCounter);
  PEERCOPY_UNARY(Wait);
#undef PEERCOPY_UNARY

  grpc::ServerReadReactor<v1::WriteStreamRequest>* WriteStream(
      grpc::CallbackServerContext* context,
      v1::WriteStreamResponse* response) override;
  grpc::ServerWriteReactor<v1::ReadStreamResponse>* ReadStream(
      grpc::CallbackServerContext* context,
      const v1::ReadStreamRequest* request) override;
  grpc::ServerWriteReactor<v1::WatchOperationResponse>* WatchOperation(
      grpc::CallbackServerContext* context,
      const v1::WatchOperationRequest* request) override;
  grpc::ServerWriteReactor<v1::OpenLeaseResponse>* OpenLease(
      grpc::CallbackServerContext* context,
      const v1::OpenLeaseRequest* request) override;

 private:
  // Answers with the verb that `make_verb` builds from the callback it is
  // given. `store` puts the verb's result into the response.
  template <typename Result, typename Request, typename MakeVerb,
            typename Store>
  grpc::ServerUnaryReactor* Serve(grpc::CallbackServerContext* context,
                                  const Request* request,
                                  google::protobuf::Message* response,
                                  MakeVerb make_verb, Store store);

  Engine& engine_;
  Budget requests_;
  Budget replies_;
  RequestLog request_log_;
  OperationTable operations_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_SERVICE_H_
