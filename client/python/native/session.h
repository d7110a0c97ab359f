#ifndef PEERCOPY_CLIENT_PYTHON_NATIVE_SESSION_H_
#define PEERCOPY_CLIENT_PYTHON_NATIVE_SESSION_H_

#include <optional>
#include <string>
#include <utility>

#include "client/python/native/calls.h"

namespace peercopy::python {

// Python's Client.
class Session {
 public:
  explicit Session(Client client) : client_(std::move(client)) {}

  // A copy, because another thread may close this during a call.
  Client client() const;
  void Close();

 private:
  std::optional<Client> client_;
};

using Text = std::optional<std::string>;

// From the arguments `on`, `host` and `mirrored`.
NewBuffer Place(std::string name, const Text& kernel, std::optional<bool> host,
                bool mirrored = false);

// Each adds one group of methods.
void BindCopies(nb::module_& module, nb::class_<Session>& session);
void BindData(nb::module_& module, nb::class_<Session>& session);

void BindArrays(nb::module_& module, nb::class_<Session>& session);
void BindShaping(nb::class_<Session>& session);
void BindInfo(nb::module_& module);
void BindPool(nb::module_& module);

}  // namespace peercopy::python

#endif  // PEERCOPY_CLIENT_PYTHON_NATIVE_SESSION_H_
