#include "server/server.h"

#include <chrono>
#include <thread>

#include "absl/memory/memory.h"
#include "lib/base/status.h"
#include "server/door.h"
#include "server/tenants.h"

namespace peercopy {

Server::Server(const ServerOptions& options)
    : options_(options), tenants_(std::make_unique<Tenants>(options_)) {}

Server::~Server() { Stop(); }

absl::StatusOr<std::unique_ptr<Server>> Server::Create(
    std::vector<Entrance> entrances, const ServerOptions& options) {
  auto server = absl::WrapUnique(new Server(options));
  for (Entrance& entrance : entrances) {
    ASSIGN_OR_RETURN(std::unique_ptr<Door> door,
                     Door::Create(std::move(entrance), *server->tenants_));
    server->doors_.push_back(std::move(door));
  }
  return server;
}

void Server::Open(absl::Span<Engine* const> engines) {
  tenants_->Open(engines);
  for (const auto& door : doors_) door->Open(/*serving=*/true);
}

void Server::ReportFailure(std::string_view why) {
  tenants_->NoteFailure(why);
  for (const auto& door : doors_) door->Open(/*serving=*/false);
}

void Server::Stop() {
  for (const auto& door : doors_) door->Open(/*serving=*/false);
  Drain(Error(Reason::kShuttingDown, "the daemon is shutting down"));
  CloseDoors();
}

void Server::HandOver() {
  for (const auto& door : doors_) door->TakeNoMore();
  // A call that meets a closing connection cannot tell that it was not run, so
  // busy clients get a moment to be refused first.
  const Instant told = Clock().Now() + std::chrono::milliseconds(30);
  Drain(Error(Reason::kRecovering, "the daemon's worker is being replaced"));
  std::this_thread::sleep_until(told);
  CloseDoors();
}

void Server::Drain(const absl::Status& why) {
  const Instant deadline = Clock().Now() + options_.grace;
  for (Engine* engine : tenants_->engines()) engine->Refuse(why);
  for (Engine* engine : tenants_->engines()) engine->Drain(deadline);
}

void Server::CloseDoors() {
  // Leases never end by themselves; this is only for the last replies to leave.
  const auto deadline =
      std::chrono::system_clock::now() + std::chrono::milliseconds(100);
  for (const auto& door : std::exchange(doors_, {})) door->Close(deadline);
  for (Engine* engine : tenants_->engines()) engine->Drain({});
}

}  // namespace peercopy
