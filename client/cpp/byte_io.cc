#include "client/cpp/byte_io.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/functional/function_ref.h"
#include "client/cpp/waiting.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy {
namespace {

// Repeats `step`, which is told how much is done, until `size` bytes are or it
// gives 0.
absl::StatusOr<uint64_t> Repeat(
    uint64_t size, const char* what,
    absl::FunctionRef<ssize_t(uint64_t done)> step) {
  uint64_t done = 0;
  while (done < size) {
    const ssize_t moved = step(done);
    if (moved == 0) break;
    if (moved > 0) {
      done += moved;
    } else if (errno != EINTR && errno != EAGAIN) {
      return absl::ErrnoToStatus(errno, what);
    }
  }
  return done;
}

// Waits for `events`, unless the call ends first; errno then says why.
bool Ready(int fd, short events, const CallOptions& options) {
  const absl::Status call = CheckCall(options);
  errno = call.ok() ? EAGAIN : absl::IsCancelled(call) ? ECANCELED : ETIMEDOUT;
  pollfd waited{.fd = fd, .events = events};
  constexpr int kMilliseconds = 50;
  return errno == EAGAIN && poll(&waited, 1, kMilliseconds) > 0;
}

absl::Status WriteAll(std::string_view bytes,
                      absl::FunctionRef<ssize_t(uint64_t done)> step) {
  ASSIGN_OR_RETURN(const uint64_t written,
                   Repeat(bytes.size(), "cannot write the output", step));
  return written == bytes.size()
             ? absl::OkStatus()
             : absl::DataLossError("the output takes no more bytes");
}

absl::Status InputChanged() {
  return absl::AbortedError("the file changed while it was being read");
}

ByteSource FromStream(int fd) {
  return {.read = [fd](uint64_t /*offset*/, absl::Span<char> into,
                       const CallOptions& options) {
    return Repeat(
        into.size(), "cannot read the input", [&](uint64_t done) -> ssize_t {
          return Ready(fd, POLLIN, options)
                     ? ::read(fd, into.data() + done, into.size() - done)
                     : -1;
        });
  }};
}

ByteSource FromFile(int fd, off_t start, const struct stat& before) {
  return {
      .size = before.st_size - start,
      .read = [fd, start](uint64_t offset, absl::Span<char> into,
                          const CallOptions&) -> absl::StatusOr<uint64_t> {
        ASSIGN_OR_RETURN(
            const uint64_t size,
            Repeat(into.size(), "cannot read the input", [&](uint64_t done) {
              return pread(fd, into.data() + done, into.size() - done,
                           start + offset + done);
            }));
        if (size < into.size()) return InputChanged();
        return size;
      },
      .finish =
          [fd, before] {
            struct stat after;
            const bool same = fstat(fd, &after) == 0 &&
                              after.st_size == before.st_size &&
                              after.st_mtim.tv_sec == before.st_mtim.tv_sec &&
                              after.st_mtim.tv_nsec == before.st_mtim.tv_nsec;
            lseek(fd, before.st_size, SEEK_SET);
            return same ? absl::OkStatus() : InputChanged();
          }};
}

}  // namespace

ByteSource ByteSource::FromMemory(absl::Span<const char> data) {
  return {
      .size = data.size(),
      .read =
          [data](uint64_t offset, absl::Span<char> into, const CallOptions&) {
            std::copy_n(data.data() + offset, into.size(), into.data());
            return into.size();
          },
      .data = data.data()};
}

absl::StatusOr<ByteSource> ByteSource::FromDescriptor(int fd) {
  struct stat status;
  if (fstat(fd, &status) != 0) {
    return absl::ErrnoToStatus(errno, "cannot read the input");
  }
  const off_t start = lseek(fd, 0, SEEK_CUR);
  // Files in /proc and /sys claim 0 bytes or one page, whatever they hold.
  const bool has_size = S_ISREG(status.st_mode) && status.st_size > 0 &&
                        (status.st_size != 4 * kKiB || status.st_blocks > 0);
  if (has_size && start >= 0 && start <= status.st_size) {
    return FromFile(fd, start, status);
  }
  return FromStream(fd);
}

ByteSink ByteSink::IntoMemory(absl::Span<char> into) {
  return {.write = [into](uint64_t offset, std::string_view bytes,
                          const CallOptions&) {
    std::ranges::copy(bytes, into.data() + offset);
    return absl::OkStatus();
  }};
}

ByteSink ByteSink::IntoStream(int fd) {
  return {.in_order = true,
          .write = [fd](uint64_t /*offset*/, std::string_view bytes,
                        const CallOptions& options) {
            return WriteAll(bytes, [&](uint64_t done) -> ssize_t {
              return Ready(fd, POLLOUT, options)
                         ? ::write(fd, bytes.data() + done, bytes.size() - done)
                         : -1;
            });
          }};
}

ByteSink ByteSink::IntoFile(int fd) {
  return {.write = [fd](uint64_t offset, std::string_view bytes,
                        const CallOptions&) {
    return WriteAll(bytes, [&](uint64_t done) {
      return pwrite(fd, bytes.data() + done, bytes.size() - done,
                    offset + done);
    });
  }};
}

}  // namespace peercopy
