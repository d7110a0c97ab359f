#ifndef PEERCOPY_SERVER_LOCAL_LISTENER_H_
#define PEERCOPY_SERVER_LOCAL_LISTENER_H_

#include <memory>
#include <string>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "lib/base/unique_fd.h"
#include "lib/ops/engine.h"

namespace peercopy {

class LocalSession;

// Accepts the local channel's clients and reads their packets, on one thread.
class LocalListener {
 public:
  // The socket's mode follows the umask. The caller has claimed `path`.
  static absl::StatusOr<std::unique_ptr<LocalListener>> Start(
      Engine& engine, const std::string& path);
  // Ends every session.
  ~LocalListener();

 private:
  LocalListener(Engine& engine, std::string path);

  absl::Status Watch(int fd);
  void Run();
  void Accept();

  Engine& engine_;
  const std::string path_;
  const UniqueFd socket_;
  const UniqueFd watched_;
  const UniqueFd stop_;
  absl::flat_hash_map<int, std::unique_ptr<LocalSession>> sessions_;
  std::thread thread_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_LOCAL_LISTENER_H_
