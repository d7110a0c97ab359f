// The cases in which bytes pass between the client's process and the daemon.

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "client/bench/cases.h"
#include "lib/base/status.h"
#include "lib/base/unique_fd.h"
#include "lib/base/units.h"
#include "lib/cuda/driver.h"

namespace peercopy::bench {
namespace {

absl::Status Note(Trial& trial, const absl::StatusOr<Moved>& moved) {
  if (moved.ok()) trial.detail = TransportName(moved->transport);
  return moved.status();
}

// Reads the end of a mapping as a program would, without the daemon.
absl::Status ReadTail(const Mapping& mapping, absl::Span<char> into) {
  const char* const tail =
      static_cast<char*>(mapping.data()) + mapping.size() - into.size();
  if (!mapping.cuda_device()) {
    std::memcpy(into.data(), tail, into.size());
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const cuda::Driver driver, cuda::Driver::Load());
  CUcontext context;
  RETURN_IF_ERROR(CUDA_CALL(driver, cuDevicePrimaryCtxRetain, &context,
                            *mapping.cuda_device()));
  const cuda::ScopedContext scope(driver, context);
  RETURN_IF_ERROR(CUDA_CALL(
      driver, cuMemcpyAsync, reinterpret_cast<CUdeviceptr>(into.data()),
      reinterpret_cast<CUdeviceptr>(tail), into.size(), nullptr));
  return CUDA_CALL(driver, cuStreamSynchronize, nullptr);
}

}  // namespace

absl::StatusOr<double> TimeWrite(Trial& trial) {
  ASSIGN_OR_RETURN(const RandomBytes bytes, trial.MakeBytes(trial.size()));
  ASSIGN_OR_RETURN(const BufferInfo buffer,
                   trial.client().Allocate(trial.To(), trial.size()));
  ASSIGN_OR_RETURN(const double seconds, trial.Time([&] {
    return Note(trial, trial.client().Write(buffer, 0, bytes.span()));
  }));
  RETURN_IF_ERROR(trial.Verify(buffer, bytes.Hash()));
  return seconds;
}

absl::StatusOr<double> TimeRead(Trial& trial) {
  ASSIGN_OR_RETURN(const RandomBytes bytes, trial.MakeBytes(trial.size()));
  ASSIGN_OR_RETURN(const BufferInfo buffer, trial.Put(trial.From(), bytes));
  const uint64_t hash = bytes.Hash();
  std::ranges::fill(bytes.span(), 0);
  ASSIGN_OR_RETURN(const double seconds, trial.Time([&] {
    return Note(trial, trial.client().Read(buffer, 0, bytes.span()));
  }));
  RETURN_IF_ERROR(Trial::Compare(bytes.Hash(), hash));
  return seconds;
}

absl::StatusOr<double> TimePutFile(Trial& trial) {
  ASSIGN_OR_RETURN(const RandomBytes bytes, trial.MakeBytes(trial.size()));
  // A memfd is a file that is always in the page cache.
  const UniqueFd file(memfd_create("bench", MFD_CLOEXEC));
  for (absl::Span<char> rest = bytes.span(); !rest.empty();) {
    const ssize_t written = write(file.get(), rest.data(), rest.size());
    if (written < 0) {
      return absl::ErrnoToStatus(errno, "cannot write the test file");
    }
    rest.remove_prefix(written);
  }
  BufferInfo buffer;
  const auto put = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const Stored stored,
                     trial.client().PutDescriptor(trial.To(), file.get()));
    buffer = stored.buffer;
    return Note(trial, stored.moved);
  };
  const auto rewind = [&] {
    lseek(file.get(), 0, SEEK_SET);
    return buffer.id == 0 ? absl::OkStatus() : trial.client().Free(buffer);
  };
  ASSIGN_OR_RETURN(const double seconds, trial.Time(put, rewind));
  RETURN_IF_ERROR(trial.Verify(buffer, bytes.Hash()));
  return seconds;
}

absl::StatusOr<double> TimeMap(Trial& trial) {
  const RandomBytes tail(std::min(trial.size(), kMiB));
  BufferInfo buffer;
  std::optional<Mapping> mapping;
  const auto map = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(mapping, trial.client().Map(buffer));
    return absl::OkStatus();
  };
  // A new buffer each time, so that every mapping is its first.
  const auto renew = [&]() -> absl::Status {
    mapping.reset();
    if (buffer.id != 0) RETURN_IF_ERROR(trial.client().Free(buffer));
    ASSIGN_OR_RETURN(buffer,
                     trial.client().Allocate(trial.From(), trial.size()));
    return trial.client()
        .Write(buffer, trial.size() - tail.span().size(), tail.span())
        .status();
  };
  ASSIGN_OR_RETURN(const double seconds, trial.Time(map, renew));
  const RandomBytes seen(tail.span().size());
  RETURN_IF_ERROR(ReadTail(*mapping, seen.span()));
  RETURN_IF_ERROR(Trial::Compare(seen.Hash(), tail.Hash()));
  return seconds;
}

}  // namespace peercopy::bench
