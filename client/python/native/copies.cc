// The client's methods that copy within the daemon.

#include "absl/strings/str_format.h"
#include "client/python/native/buffer.h"
#include "client/python/native/operand.h"
#include "client/python/native/session.h"
#include "lib/base/names.h"

namespace peercopy::python {
namespace {

// Python's CopyResult.
struct Copied {
  Client client;
  CopyResult result;
};

struct Pending {
  Client client;
  PendingCopy copy;
};

template <auto kField>
auto Field(const Copied& copied) {
  return copied.result.*kField;
}

// Waits for the copy, or with `kStarts` only starts it.
template <bool kStarts>
auto Copy(const Session& session, nb::handle source, nb::handle destination,
          uint64_t source_offset, uint64_t destination_offset,
          std::optional<uint64_t> size, std::string_view route,
          const Text& counter, nb::handle stream, Timeout timeout) {
  Client client = session.client();
  Operands operands(client, timeout);
  Operand from = operands.Add(source, Use::kRead);
  Operand to = operands.Add(destination, Use::kWrite);
  CopySpec spec{.route = ValueOrRaise(ParseRouteDemand(route)),
                .raise_counter = counter.value_or("")};
  if (to.size && !from.size && !size) size = to.Place({destination_offset}).size;
  const Range read = from.Place({source_offset, size});
  spec.source_offset = read.offset;
  spec.size = read.size;
  spec.destination_offset = to.Place({destination_offset, read.size}).offset;
  spec.source = std::move(from.buffer);
  spec.destination = std::move(to.buffer);
  CallOptions options = operands.TakeOptions(stream);
  if constexpr (kStarts) {
    return Pending{client, Run([&] {
                     return client.StartCopy(spec,
                                             CallOptions(std::move(options)));
                   })};
  } else {
    return Copied{client, Run([&] {
                    return client.Copy(spec, CallOptions(std::move(options)));
                  })};
  }
}

Copied Clone(const Session& session, nb::handle source, std::string name,
             const Text& on, std::optional<bool> host, std::string_view route,
             const Text& counter, nb::handle stream, Timeout timeout) {
  Client client = session.client();
  Operands operands(client, timeout);
  const Operand from = operands.Add(source, Use::kRead);
  const CopySpec spec{.source = from.buffer,
                      .source_offset = from.base,
                      .size = from.size,
                      .new_buffer = Place(std::move(name), on, host),
                      .route = ValueOrRaise(ParseRouteDemand(route)),
                      .raise_counter = counter.value_or("")};
  return {client, Run([&, options = operands.TakeOptions(stream)] {
            return client.Copy(spec, options);
          })};
}

template <auto kCall>
Copied Await(const Pending& pending, Timeout timeout) {
  return {pending.client, Run([&, options = Options(timeout)] {
            return (pending.copy.*kCall)(options);
          })};
}

}  // namespace

void BindCopies(nb::module_& module, nb::class_<Session>& session) {
  nb::class_<Copied>(module, "CopyResult")
      .def_prop_ro(
          "route",
          [](const Copied& copied) { return RouteName(copied.result.route); })
      .def_prop_ro("reason", Field<&CopyResult::reason>)
      .def_prop_ro("bytes", Field<&CopyResult::bytes>)
      .def_prop_ro("seconds", Field<&CopyResult::seconds>)
      .def_prop_ro("counter_value", Field<&CopyResult::counter_value>)
      .def_prop_ro("buffer",
                   [](const Copied& copied) -> std::optional<Buffer> {
                     if (!copied.result.new_buffer) return std::nullopt;
                     return Buffer(copied.client, *copied.result.new_buffer);
                   })
      .def("__repr__", [](const Copied& copied) {
        const CopyResult& result = copied.result;
        return absl::StrFormat("<copied %d bytes, route %s (%s)>", result.bytes,
                               RouteName(result.route), result.reason);
      });

  const auto timeout = "timeout"_a = nb::none();
  nb::class_<Pending>(module, "PendingCopy")
      .def("done",
           [](const Pending& pending) {
             return Run(
                 [&] { return absl::StatusOr<bool>(pending.copy.done()); });
           })
      .def("wait", Await<&PendingCopy::Wait>, timeout)
      .def("cancel", Await<&PendingCopy::Cancel>, timeout);

  const auto route = "route"_a = "auto";
  const auto counter = "raise_counter"_a = nb::none();
  const auto stream = "stream"_a = nb::none();
  const auto bind_copy = [&](const char* name, auto function) {
    session.def(name, function, "source"_a, "destination"_a, nb::kw_only(),
                "source_offset"_a = 0, "destination_offset"_a = 0,
                "size"_a = nb::none(), route, counter, stream, timeout);
  };
  bind_copy("copy", Copy<false>);
  bind_copy("start_copy", Copy<true>);
  session.def("clone", Clone, "source"_a, "name"_a, nb::kw_only(),
              "on"_a = nb::none(), "host"_a = nb::none(), route, counter,
              stream, timeout);
}

}  // namespace peercopy::python
