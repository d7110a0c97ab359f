// The client's methods that copy within the daemon.

#include <nanobind/stl/pair.h>

#include "absl/strings/str_format.h"
#include "client/python/native/batch.h"
#include "client/python/native/buffer.h"
#include "client/python/native/operand.h"
#include "client/python/native/results.h"
#include "client/python/native/session.h"
#include "lib/base/names.h"

namespace peercopy::python {
namespace {

struct Pending {
  Client client;
  PendingCopy copy;
};

template <auto kField>
auto Field(const Copied& copied) {
  return copied.result.*kField;
}

auto Start(const Client& client, const CopySpec& spec,
           const CallOptions& options) {
  return client.StartCopy(spec, options);
}
auto Start(const Client& client, const BatchSpec& spec,
           const CallOptions& options) {
  return client.StartBatch(spec, options);
}
auto Finish(const Client& client, const CopySpec& spec,
            const CallOptions& options) {
  return client.Copy(spec, options);
}
auto Finish(const Client& client, const BatchSpec& spec,
            const CallOptions& options) {
  return client.CopyBatch(spec, options);
}

// Waits for the copy, or with `kStarts` only starts it. The options go within
// the call, so that what they kept is released by its end.
template <bool kStarts>
auto Launch(const Client& client, const auto& spec, CallOptions options) {
  if constexpr (kStarts) {
    return Pending{client, Run([&] {
                     return Start(client, spec,
                                  CallOptions(std::move(options)));
                   })};
  } else {
    return Copied{client, Run([&] {
                    return Finish(client, spec,
                                  CallOptions(std::move(options)));
                  })};
  }
}
template <bool kStarts>
auto Copy(const Session& session, nb::handle source, nb::handle destination,
          uint64_t source_offset, uint64_t destination_offset,
          std::optional<uint64_t> size, nb::handle through,
          std::string_view route, const Text& counter, nb::handle stream,
          Timeout timeout) {
  Client client = session.client();
  Operands operands(client, timeout);
  Operand from = operands.Add(source, Use::kRead);
  Operand to = operands.Add(destination, Use::kWrite);
  CopySpec spec{.route = ValueOrRaise(ParseRouteDemand(route)),
                .raise_counter = counter.value_or("")};
  if (!through.is_none()) spec.through = RefOf(through);
  if (to.size && !from.size && !size) {
    // The daemon knows where the buffer ends, but not where the array does.
    spec.size_is_limit = true;
    size = to.Place({destination_offset}).size;
  }
  const Range read = from.Place({source_offset, size});
  spec.source_offset = read.offset;
  spec.size = read.size;
  spec.destination_offset = to.Place({destination_offset, read.size}).offset;
  spec.source = std::move(from.buffer);
  spec.destination = std::move(to.buffer);
  return Launch<kStarts>(client, spec, operands.TakeOptions(stream));
}

template <bool kStarts>
auto CopyBatch(const Session& session, nb::handle parts, std::string_view route,
               const Text& counter, nb::handle stream, Timeout timeout) {
  const Client client = session.client();
  Operands operands(client, timeout);
  Batch batch(parts, operands);
  batch.spec().route = ValueOrRaise(ParseRouteDemand(route));
  batch.spec().raise_counter = counter.value_or("");
  return Launch<kStarts>(client, batch.spec(), operands.TakeOptions(stream));
}

// A target is written in place, unless it is a name and a kernel.
std::vector<Copied> Broadcast(const Session& session, nb::handle source,
                              const std::vector<nb::object>& targets,
                              std::string_view route, const Text& counter,
                              nb::handle stream, Timeout timeout) {
  const Client client = session.client();
  Operands operands(client, timeout);
  Operand from = operands.Add(source, Use::kRead);
  BroadcastSpec spec{.route = ValueOrRaise(ParseRouteDemand(route)),
                     .raise_counter = counter.value_or("")};
  for (const nb::object& target : targets) {
    if (std::pair<std::string, Text> made;
        nb::isinstance<nb::tuple>(target) && nb::try_cast(target, made)) {
      spec.targets.push_back(
          {.new_buffer = Place(made.first, made.second, {})});
      continue;
    }
    const Operand to = operands.Add(target, Use::kWrite);
    if (to.size && !from.size) {
      const BufferInfo whole = Run([&, options = Options(timeout)] {
        return client.GetBuffer(from.buffer, options);
      });
      from = {whole, 0, whole.size};
    }
    spec.targets.push_back({to.buffer, to.Place({0, from.size}).offset});
  }
  spec.source = from.buffer;
  spec.range = {from.base, from.size};
  std::vector<Copied> results;
  for (CopyResult& result : Run([&, options = operands.TakeOptions(stream)] {
         return client.Broadcast(spec, options);
       })) {
    results.push_back({client, std::move(result)});
  }
  return results;
}

Copied Clone(const Session& session, nb::handle source, std::string name,
             const Text& on, std::optional<bool> host, bool mirrored,
             nb::handle through, std::string_view route, const Text& counter,
             nb::handle stream, Timeout timeout) {
  Client client = session.client();
  Operands operands(client, timeout);
  const Operand from = operands.Add(source, Use::kRead);
  CopySpec spec{.source = from.buffer,
                .source_offset = from.base,
                .size = from.size,
                .new_buffer = Place(std::move(name), on, host, mirrored),
                .route = ValueOrRaise(ParseRouteDemand(route)),
                .raise_counter = counter.value_or("")};
  if (!through.is_none()) spec.through = RefOf(through);
  return Launch<false>(client, spec, operands.TakeOptions(stream));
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
                "size"_a = nb::none(), "through"_a = nb::none(), route, counter,
                stream, timeout);
  };
  bind_copy("copy", Copy<false>);
  bind_copy("start_copy", Copy<true>);
  session.def("copy_batch", CopyBatch<false>, "parts"_a, nb::kw_only(), route,
              counter, stream, timeout);
  session.def("start_batch", CopyBatch<true>, "parts"_a, nb::kw_only(), route,
              counter, stream, timeout);
  session.def("broadcast", Broadcast, "source"_a, "targets"_a, nb::kw_only(),
              route, counter, stream, timeout);
  session.def("clone", Clone, "source"_a, "name"_a, nb::kw_only(),
              "on"_a = nb::none(), "host"_a = nb::none(), "mirrored"_a = false,
              "through"_a = nb::none(), route, counter, stream, timeout);
}

}  // namespace peercopy::python
