#ifndef PEERCOPY_CLIENT_PYTHON_NATIVE_BUFFER_H_
#define PEERCOPY_CLIENT_PYTHON_NATIVE_BUFFER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "client/python/native/view.h"

namespace peercopy::python {

// Python's Buffer: one buffer, by its id.
class Buffer {
 public:
  Buffer(Client client, BufferInfo info)
      : client_(std::move(client)), info_(std::move(info)) {}
  Buffer(Client client, ScopedBuffer scoped)
      : client_(std::move(client)),
        info_(scoped.info()),
        scoped_(std::make_shared<ScopedBuffer>(std::move(scoped))) {}

  const BufferInfo& info() const { return info_; }

  BufferRef ref() const { return side_ ? BufferRef(info_).On(*side_) : info_; }
  void Update(BufferInfo info) { info_ = std::move(info); }
  // The same buffer, used through that side of its mirror.
  Buffer Side(std::string_view location) const;
  // A writable mapping, made when first needed.
  const View& view();

  View Map(bool writable, Timeout timeout) const;
  void Resize(uint64_t size, Timeout timeout);
  void Publish(const std::string& name, std::optional<uint64_t> if_generation,
               nb::handle stream, Timeout timeout);
  void Close();

  // Ends that mapping, unless arrays keep it.
  void Unmap();

 private:
  Client client_;
  BufferInfo info_;
  std::optional<Location> side_;
  // Its mappings and sides share it.
  std::shared_ptr<ScopedBuffer> scoped_;
  std::optional<View> view_;
};

View Map(const Client& client, const BufferRef& buffer, bool writable,
         Timeout timeout, std::shared_ptr<void> owner = nullptr);

void BindBuffers(nb::module_& module);

}  // namespace peercopy::python

#endif  // PEERCOPY_CLIENT_PYTHON_NATIVE_BUFFER_H_
