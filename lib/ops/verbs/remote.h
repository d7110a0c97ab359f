#ifndef PEERCOPY_LIB_OPS_VERBS_REMOTE_H_
#define PEERCOPY_LIB_OPS_VERBS_REMOTE_H_

// Copies and batches that have an end on another daemon.

#include <memory>

#include "lib/ops/verb.h"
#include "peercopy/batch.h"

namespace peercopy::verbs {

VerbPtr CopyRemotely(CopySpec spec, Done<CopyResult> done);
VerbPtr CopyRemotely(BatchSpec spec, std::shared_ptr<const void> arrays,
                     Done<CopyResult> done);

}  // namespace peercopy::verbs

#endif  // PEERCOPY_LIB_OPS_VERBS_REMOTE_H_
