#ifndef PEERCOPY_SERVER_RPC_RESPONSES_H_
#define PEERCOPY_SERVER_RPC_RESPONSES_H_

// Ways to put a verb's result into its response, which several RPCs share.

#include "lib/wire/convert.h"
#include "peercopy/types.h"

namespace peercopy {

auto IntoBuffer(auto* response) {
  return [response](const BufferInfo& buffer) {
    wire::ToProto(buffer, response->mutable_buffer());
  };
}

auto IntoResult(auto* response) {
  return [response](const CopyResult& result) {
    wire::ToProto(result, response->mutable_result());
  };
}

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_RPC_RESPONSES_H_
