// The client's methods that move bytes between this process and the daemon.

#include <fcntl.h>
#include <nanobind/stl/filesystem.h>

#include <cerrno>
#include <filesystem>

#include "absl/types/span.h"
#include "client/python/native/buffer.h"
#include "client/python/native/operand.h"
#include "client/python/native/results.h"
#include "client/python/native/session.h"
#include "lib/base/byte_range.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/unique_fd.h"

namespace peercopy::python {
namespace {

using Path = std::filesystem::path;
using Size = std::optional<uint64_t>;

// Runs `spec` with a GPU array as the end that it lacks.
CopyResult CopyArray(const Client& client, Memory memory, CopySpec spec,
                     nb::handle stream, Timeout timeout) {
  Operands operands(client, timeout);
  const Operand array = operands.Add(std::move(memory));
  const bool reads_array = !spec.destination.empty() || spec.new_buffer;
  (reads_array ? spec.source : spec.destination) = array.buffer;
  (reads_array ? spec.source_offset : spec.destination_offset) = array.base;
  spec.size = array.size;
  return Run([&, options = operands.TakeOptions(stream)] {
    return client.Copy(spec, options);
  });
}

Loaded Put(const Session& session, std::string name, nb::handle data,
           const Text& on, std::optional<bool> host, bool mirrored,
           nb::handle stream, Timeout timeout) {
  const Client client = session.client();
  const NewBuffer place = Place(std::move(name), on, host, mirrored);
  Memory memory = Memory::Of(data, Use::kRead);
  if (memory.on_gpu()) {
    const CopyResult result = CopyArray(client, std::move(memory),
                                        {.new_buffer = place}, stream, timeout);
    return {{result.bytes}, client, *result.new_buffer};
  }
  const Stored stored = Run([&, options = Options(timeout, stream)] {
    return client.Put(place, memory.bytes, options);
  });
  return {stored.moved, client, stored.buffer};
}

Loaded PutFile(const Session& session, std::string name, const Path& path,
               const Text& on, std::optional<bool> host, bool mirrored,
               Timeout timeout) {
  const Client client = session.client();
  const Stored stored = Run(
      [&, options = Options(timeout, Py_False)]() -> absl::StatusOr<Stored> {
        const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
        if (!file.valid()) {
          return absl::ErrnoToStatus(errno,
                                     "cannot read " + Quote(path.native()));
        }
        return client.PutDescriptor(Place(std::move(name), on, host, mirrored),
                                    file.get(), options);
      });
  return {stored.moved, client, stored.buffer};
}

Moved Write(const Session& session, nb::handle buffer, nb::handle data,
            uint64_t offset, nb::handle stream, Timeout timeout) {
  const Client client = session.client();
  const BufferRef ref = RefOf(buffer);
  Memory memory = Memory::Of(data, Use::kRead);
  if (memory.on_gpu()) {
    return {CopyArray(client, std::move(memory),
                      {.destination = ref, .destination_offset = offset},
                      stream, timeout)
                .bytes};
  }
  return Run([&, options = Options(timeout, stream)] {
    return client.Write(ref, offset, memory.bytes, options);
  });
}

Moved Read(const Session& session, nb::handle buffer, nb::handle into,
           uint64_t offset, nb::handle stream, Timeout timeout) {
  const Client client = session.client();
  const BufferRef ref = RefOf(buffer);
  Memory memory = Memory::Of(into, Use::kWrite);
  if (memory.on_gpu()) {
    return {CopyArray(client, std::move(memory), {ref, offset}, stream, timeout)
                .bytes};
  }
  return Run([&, options = Options(timeout, stream)] {
    return client.Read(ref, offset, memory.bytes, options);
  });
}

nb::object Get(const Session& session, nb::handle buffer, uint64_t offset,
               Size size, nb::handle stream, Timeout timeout) {
  const Client client = session.client();
  const CallOptions options = Options(timeout, stream);
  BufferRef ref = RefOf(buffer);
  // It keeps the buffer whose size was asked, should the name move on.
  std::optional<Lease> lease;
  if (constexpr uint64_t kNoRisk = 1 << 20; !size || *size > kNoRisk) {
    lease = Run([&] { return client.OpenLease(ref, options); });
    ref = *lease->held();
    size = ValueOrRaise(CheckRange({offset, size}, lease->held()->size)).size();
  }
  nb::object bytes = nb::steal(PyBytes_FromStringAndSize(nullptr, *size));
  if (!bytes.is_valid()) throw nb::python_error();
  const absl::Span<char> into(PyBytes_AsString(bytes.ptr()), *size);
  Run([&] { return client.Read(ref, offset, into, options); });
  return bytes;
}

Moved GetFile(const Session& session, nb::handle buffer, const Path& path,
              uint64_t offset, Size size, nb::handle stream, Timeout timeout) {
  return Run([&, client = session.client(), ref = RefOf(buffer),
              options = Options(timeout, stream)] {
    return client.ReadToFile(ref, {offset, size}, path, options);
  });
}

uint64_t Fill(const Session& session, nb::handle buffer, uint8_t value,
              uint64_t offset, Size size, nb::handle stream, Timeout timeout) {
  return Run([&, client = session.client(), ref = RefOf(buffer),
              options = Options(timeout, stream)] {
    return client.Fill(ref, value, {offset, size}, options);
  });
}

uint64_t Checksum(const Session& session, nb::handle buffer, uint64_t offset,
                  Size size, nb::handle stream, Timeout timeout) {
  return Run([&, client = session.client(), ref = RefOf(buffer),
              options = Options(timeout, stream)] {
           return client.Checksum(ref, {offset, size}, options);
         })
      .xxh3;
}

}  // namespace

void BindData(nb::module_& module, nb::class_<Session>& session) {
  nb::class_<Moved>(module, "Moved")
      .def_ro("bytes", &Moved::bytes)
      .def_prop_ro(
          "transport",
          [](const Moved& moved) { return TransportName(moved.transport); })
      .def_ro("reason", &Moved::reason);
  nb::class_<Loaded, Moved>(module, "Stored")
      .def_prop_ro("buffer", [](const Loaded& loaded) {
        return Buffer(loaded.client, loaded.buffer);
      });

  const nb::kw_only keywords;
  const auto on = "on"_a = nb::none();
  const auto host = "host"_a = nb::none();
  const auto mirrored = "mirrored"_a = false;
  const auto offset = "offset"_a = 0;
  const auto size = "size"_a = nb::none();
  const auto stream = "stream"_a = nb::none();
  const auto timeout = "timeout"_a = nb::none();
  session
      .def("put", Put, "name"_a, "data"_a, keywords, on, host, mirrored, stream,
           timeout)
      .def("put_file", PutFile, "name"_a, "path"_a, keywords, on, host,
           mirrored, timeout)
      .def("write", Write, "buffer"_a, "data"_a, keywords, offset, stream,
           timeout)
      .def("read", Read, "buffer"_a, "into"_a, keywords, offset, stream,
           timeout)
      .def("get", Get, "buffer"_a, keywords, offset, size, stream, timeout)
      .def("get_file", GetFile, "buffer"_a, "path"_a, keywords, offset, size,
           stream, timeout)
      .def("fill", Fill, "buffer"_a, "value"_a, keywords, offset, size, stream,
           timeout)
      .def("checksum", Checksum, "buffer"_a, keywords, offset, size, stream,
           timeout);
}

}  // namespace peercopy::python
