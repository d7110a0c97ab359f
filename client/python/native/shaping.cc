// The client's methods about what a buffer's bytes stand for, and where they
// are kept.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <functional>

#include "client/python/native/buffer.h"
#include "client/python/native/operand.h"
#include "client/python/native/results.h"
#include "client/python/native/session.h"
#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy::python {
namespace {

using Numbers = std::optional<Shape>;

std::optional<Layout> LayoutFrom(nb::handle dtype, const Numbers& shape,
                                 const Numbers& strides, bool column_major) {
  if (dtype.is_none() && !shape && !strides && !column_major) {
    return std::nullopt;
  }
  if (dtype.is_none() || !shape || (strides && column_major)) {
    Raise(Error(
        Reason::kInvalidRequest,
        "a layout takes dtype and shape, and perhaps strides or column_major"));
  }
  return column_major
             ? Layout::ColumnMajor(TypeOf(dtype), *shape)
             : Layout{TypeOf(dtype), *shape, strides.value_or(Shape())};
}

// For a call that may change a buffer's memory: a Buffer lets go of its own
// mapping first.
BufferRef Released(nb::handle buffer) {
  if (nb::isinstance<Buffer>(buffer)) nb::inst_ptr<Buffer>(buffer)->Unmap();
  return RefOf(buffer);
}

// Brings a Buffer up to date, or makes one for a name.
nb::object Updated(const Client& client, nb::handle buffer, BufferInfo info) {
  if (!nb::isinstance<Buffer>(buffer)) {
    return nb::cast(Buffer(client, std::move(info)));
  }
  nb::inst_ptr<Buffer>(buffer)->Update(std::move(info));
  return nb::borrow(buffer);
}

template <typename Call>
nb::object Change(const Session& session, nb::handle buffer, Timeout timeout,
                  Call call) {
  const Client client = session.client();
  return Updated(client, buffer,
                 Run([&, ref = Released(buffer), options = Options(timeout)] {
                   return call(client, ref, options);
                 }));
}

template <typename Call>
Copied Shift(const Session& session, nb::handle buffer, nb::handle stream,
             Timeout timeout, Call call) {
  const Client client = session.client();
  CopyResult result =
      Run([&, ref = Released(buffer), options = Options(timeout, stream)] {
        return call(client, ref, options);
      });
  Updated(client, buffer, *result.new_buffer);
  return {client, std::move(result)};
}

Buffer Allocate(const Session& session, std::optional<uint64_t> size,
                const Text& name, const Text& on, std::optional<bool> host,
                bool mirrored, nb::handle dtype, const Numbers& shape,
                const Numbers& strides, bool column_major, Timeout timeout) {
  const Client client = session.client();
  const CallOptions options = Options(timeout);
  NewBuffer place = Place(name.value_or(""), on, host, mirrored);
  place.layout = LayoutFrom(dtype, shape, strides, column_major);
  if (!size && !place.layout) {
    throw nb::type_error("give a size, or dtype and shape");
  }
  if (name) {
    return {client, Run([&] {
              return client.Allocate(place, size.value_or(0), options);
            })};
  }
  return {client, Run([&] {
            return client.AllocateScoped(place, size.value_or(0), options);
          })};
}

Buffer CreateView(const Session& session, nb::handle base, const Text& name,
                  uint64_t offset, std::optional<uint64_t> size,
                  nb::handle dtype, const Numbers& shape,
                  const Numbers& strides, bool column_major, const Text& tensor,
                  Timeout timeout) {
  const Client client = session.client();
  const CallOptions options = Options(timeout);
  const ViewSpec spec{RefOf(base),
                      name.value_or(""),
                      0,
                      {offset, size},
                      LayoutFrom(dtype, shape, strides, column_major),
                      tensor.value_or("")};
  if (name) {
    return {client, Run([&] { return client.CreateView(spec, options); })};
  }
  return {client, Run([&] { return client.CreateScopedView(spec, options); })};
}

nb::object Trim(const Session& session, nb::handle buffer, Timeout timeout) {
  return Change(session, buffer, timeout, std::mem_fn(&Client::Trim));
}

nb::object Reshape(const Session& session, nb::handle buffer, nb::handle dtype,
                   const Shape& shape, const Numbers& strides,
                   bool column_major, Timeout timeout) {
  const Layout layout = *LayoutFrom(dtype, shape, strides, column_major);
  return Change(session, buffer, timeout,
                [&](const Client& client, const BufferRef& ref,
                    const CallOptions& options) {
                  return client.Reshape(ref, layout, options);
                });
}

void Swap(const Session& session, nb::handle first, nb::handle second,
          Timeout timeout) {
  const Client client = session.client();
  BufferPair pair =
      Run([&, a = Released(first), b = Released(second),
           options = Options(timeout)] { return client.Swap(a, b, options); });
  Updated(client, first, std::move(pair.first));
  Updated(client, second, std::move(pair.second));
}

Copied Migrate(const Session& session, nb::handle buffer, const Text& on,
               std::optional<bool> host, std::string_view route,
               nb::handle stream, Timeout timeout) {
  const NewBuffer place = Place("", on, host);
  const RouteDemand demand = ValueOrRaise(ParseRouteDemand(route));
  return Shift(session, buffer, stream, timeout,
               [&](const Client& client, const BufferRef& ref,
                   const CallOptions& options) {
                 return client.Migrate(
                     {ref, place.kernel, place.location, demand}, options);
               });
}

Copied Sync(const Session& session, nb::handle buffer, bool host, bool force,
            nb::handle stream, Timeout timeout) {
  return Shift(session, buffer, stream, timeout,
               [&](const Client& client, const BufferRef& ref,
                   const CallOptions& options) {
                 return client.Sync(ref,
                                    host ? Location::kHost : Location::kDevice,
                                    force, options);
               });
}

Copied Evict(const Session& session, nb::handle buffer, bool discard,
             nb::handle stream, Timeout timeout) {
  return Shift(session, buffer, stream, timeout,
               [&](const Client& client, const BufferRef& ref,
                   const CallOptions& options) {
                 return client.Evict(ref, discard, options);
               });
}

Copied Restore(const Session& session, nb::handle buffer, nb::handle stream,
               Timeout timeout) {
  return Shift(session, buffer, stream, timeout, std::mem_fn(&Client::Restore));
}

Copied Assign(const Session& session, nb::handle source, nb::handle destination,
              nb::handle through, std::string_view route, const Text& counter,
              nb::handle stream, Timeout timeout) {
  const Client client = session.client();
  Operands operands(client, timeout);
  const Operand from = operands.Add(source, Use::kRead);
  const CopySpec spec{
      .source = from.buffer,
      .source_offset = from.base,
      .size = from.size,
      .destination = Released(destination),
      .route = ValueOrRaise(ParseRouteDemand(route)),
      .raise_counter = counter.value_or(""),
      .assign = true,
      .through = through.is_none() ? BufferRef() : RefOf(through)};
  CopyResult result = Run([&, options = operands.TakeOptions(stream)] {
    return client.Copy(spec, options);
  });
  if (result.new_buffer) Updated(client, destination, *result.new_buffer);
  return {client, std::move(result)};
}

double Multiply(const Session& session, nb::handle a, nb::handle b,
                nb::handle c, double alpha, double beta, bool transpose_a,
                bool transpose_b, nb::handle stream, Timeout timeout) {
  const MultiplySpec spec{RefOf(a), RefOf(b),    RefOf(c),   alpha,
                          beta,     transpose_a, transpose_b};
  return Run(
      [&, client = session.client(), options = Options(timeout, stream)] {
        return client.Multiply(spec, options);
      });
}

}  // namespace

void BindShaping(nb::class_<Session>& session) {
  const nb::kw_only keywords;
  const auto buffer = "buffer"_a;
  const auto name = "name"_a = nb::none();
  const auto on = "on"_a = nb::none();
  const auto host = "host"_a = nb::none();
  const auto size = "size"_a = nb::none();
  const auto dtype = "dtype"_a = nb::none();
  const auto shape = "shape"_a = nb::none();
  const auto strides = "strides"_a = nb::none();
  const auto column_major = "column_major"_a = false;
  const auto route = "route"_a = "auto";
  const auto stream = "stream"_a = nb::none();
  const auto timeout = "timeout"_a = nb::none();
  session
      .def("alloc", Allocate, size, keywords, name, on, host,
           "mirrored"_a = false, dtype, shape, strides, column_major, timeout)
      .def("create_view", CreateView, "base"_a, keywords, name, "offset"_a = 0,
           size, dtype, shape, strides, column_major, "tensor"_a = nb::none(),
           timeout)
      .def("trim", Trim, buffer, keywords, timeout)
      .def("reshape", Reshape, buffer, "dtype"_a, "shape"_a, keywords, strides,
           column_major, timeout)
      .def("swap", Swap, "first"_a, "second"_a, keywords, timeout)
      .def("migrate", Migrate, buffer, keywords, on, host, route, stream,
           timeout)
      .def("sync", Sync, buffer, keywords, "host"_a = false, "force"_a = false,
           stream, timeout)
      .def("evict", Evict, buffer, keywords, "discard"_a = false, stream,
           timeout)
      .def("restore", Restore, buffer, keywords, stream, timeout)
      .def("assign", Assign, "source"_a, "destination"_a, keywords,
           "through"_a = nb::none(), route, "raise_counter"_a = nb::none(),
           stream, timeout)
      .def("multiply", Multiply, "a"_a, "b"_a, "c"_a, keywords, "alpha"_a = 1.0,
           "beta"_a = 0.0, "transpose_a"_a = false, "transpose_b"_a = false,
           stream, timeout);
}

}  // namespace peercopy::python
