version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENT_RPC, COMMENT_SERVICE]
  # The health protocol's names are fixed by gRPC.
  ignore: [proto/grpc]
