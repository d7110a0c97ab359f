// The module, and the client's methods that move no bytes.

#include <filesystem>

#include "client/python/native/buffer.h"
#include "client/python/native/operand.h"
#include "client/python/native/session.h"
#include "lib/base/status.h"
#include "nanobind/stl/filesystem.h"

namespace peercopy::python {
namespace {

// Makes a method of a call that takes its arguments as they are.
template <auto kCall, typename... Arguments>
auto Forward(const Session& session, Arguments... arguments, Timeout timeout) {
  return Run([&, client = session.client(), options = Options(timeout)] {
    return (client.*kCall)(arguments..., options);
  });
}

std::vector<Buffer> ListBuffers(const Session& session, const Text& on,
                                Timeout timeout) {
  std::vector<Buffer> buffers;
  for (BufferInfo& info : Forward<&Client::ListBuffers, std::string>(
           session, on.value_or(""), timeout)) {
    buffers.emplace_back(session.client(), std::move(info));
  }
  return buffers;
}

nb::dict ListCounters(const Session& session, Timeout timeout) {
  nb::dict counters;
  for (const CounterInfo& counter :
       Forward<&Client::ListCounters>(session, timeout)) {
    counters[counter.name.c_str()] = counter.value;
  }
  return counters;
}

void BindCatalog(nb::class_<Session>& session) {
  const auto timeout = "timeout"_a = nb::none();
  const nb::kw_only keywords;
  using std::string;
  session.def("info", Forward<&Client::GetServerInfo>, keywords, timeout)
      .def("topology", Forward<&Client::GetTopology>, keywords, timeout)
      .def("tenants", Forward<&Client::ListTenants>, keywords, timeout)
      .def("kernels", Forward<&Client::ListKernels>, keywords, timeout)
      .def("create_kernel",
           Forward<&Client::CreateKernel, string, string, bool>, "name"_a,
           "device"_a = "", keywords, "dedicated"_a = false, timeout)
      .def("destroy_kernel", Forward<&Client::DestroyKernel, string, bool>,
           "name"_a, keywords, "force"_a = false, timeout)
      .def("buffers", ListBuffers, keywords, "on"_a = nb::none(), timeout)
      .def(
          "buffer",
          [](const Session& self, nb::handle buffer, Timeout seconds) {
            return Buffer(self.client(), Forward<&Client::GetBuffer, BufferRef>(
                                             self, RefOf(buffer), seconds));
          },
          "buffer"_a, keywords, timeout)
      .def(
          "free",
          [](const Session& self, nb::handle buffer, Timeout seconds) {
            Forward<&Client::Free, BufferRef>(self, RefOf(buffer), seconds);
            if (nb::isinstance<Buffer>(buffer)) {
              nb::inst_ptr<Buffer>(buffer)->Close();
            }
          },
          "buffer"_a, keywords, timeout)
      .def(
          "map",
          [](const Session& self, nb::handle buffer, bool writable,
             Timeout seconds) {
            return nb::isinstance<Buffer>(buffer)
                       ? nb::inst_ptr<Buffer>(buffer)->Map(writable, seconds)
                       : Map(self.client(), RefOf(buffer), writable, seconds);
          },
          "buffer"_a, keywords, "writable"_a = false, timeout)
      .def(
          "lend",
          [](const Session& self, nb::handle tensor, Timeout seconds) {
            return Buffer(
                self.client(),
                Lend(self.client(), Memory::Of(tensor, Use::kWrite), seconds));
          },
          "tensor"_a, keywords, timeout)
      .def("counters", ListCounters, keywords, timeout)
      .def(
          "raise_counter",
          [](const Session& self, const string& name, nb::handle stream,
             Timeout seconds) {
            return Run([&, client = self.client(),
                        options = Options(seconds, stream)] {
              return client.RaiseCounter(name, options);
            });
          },
          "name"_a, keywords, "stream"_a = nb::none(), timeout)
      .def("remove_counter", Forward<&Client::RemoveCounter, string>, "name"_a,
           keywords, timeout)
      .def("wait_counter",
           Forward<&Client::WaitForCounter, string, std::optional<uint64_t>>,
           "name"_a, "at_least"_a = nb::none(), keywords, timeout)
      .def("wait_generation",
           Forward<&Client::WaitForGeneration, string, std::optional<uint64_t>>,
           "name"_a, "at_least"_a = nb::none(), keywords, timeout);
}

nb::class_<Session> BindSession(nb::module_& module) {
  using File = std::optional<std::filesystem::path>;
  return nb::class_<Session>(module, "Client")
      .def(
          "__init__",
          [](Session* self, const Text& endpoint, int threads,
             bool shared_memory, const Text& tenant, const File& cert,
             const File& key, const File& ca) {
            new (self) Session(Run([&] {
              return Client::Connect(
                  {endpoint.value_or(""),
                   threads,
                   shared_memory,
                   tenant.value_or(""),
                   {cert.value_or(""), key.value_or(""), ca.value_or("")}});
            }));
          },
          "endpoint"_a = nb::none(), nb::kw_only(), "threads"_a = 0,
          "shared_memory"_a = true, "tenant"_a = nb::none(),
          "tls_cert"_a = nb::none(), "tls_key"_a = nb::none(),
          "tls_ca"_a = nb::none())
      .def_prop_ro(
          "tenant",
          [](const Session& self) { return self.client().options().tenant; })
      .def_prop_ro("endpoint",
                   [](const Session& self) { return self.client().endpoint(); })
      .def("close", &Session::Close)
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](Session& self, const nb::args&) { self.Close(); });
}

}  // namespace

Client Session::client() const {
  if (!client_) Raise(Error(Reason::kInvalidRequest, "the client is closed"));
  return *client_;
}

void Session::Close() {
  std::optional<Client> last = std::exchange(client_, {});
  const CallOptions options = Options();
  WithoutGil([&] {
    if (last) last->WaitForCopies(options).IgnoreError();
    last.reset();
  });
}

NewBuffer Place(std::string name, const Text& kernel, std::optional<bool> host,
                bool mirrored) {
  NewBuffer place{.name = std::move(name),
                  .kernel = kernel.value_or(""),
                  .mirrored = mirrored};
  if (host) place.location = *host ? Location::kHost : Location::kDevice;
  return place;
}

NB_MODULE(_native, module) {
  // What the daemon still uses at exit is kept on purpose.
  nb::set_leak_warnings(false);
  PrepareCalls();
  module.attr("VERSION") = kVersion;
  BindInfo(module);
  BindBuffers(module);
  nb::class_<Session> session = BindSession(module);
  BindCatalog(session);
  BindCopies(module, session);
  BindData(module, session);
  BindShaping(session);
  BindArrays(module, session);
  BindPool(module);
}

}  // namespace peercopy::python
