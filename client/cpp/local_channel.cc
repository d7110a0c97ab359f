#include "client/cpp/local_channel.h"

#include <chrono>
#include <functional>
#include <optional>
#include <utility>

#include "absl/base/no_destructor.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/waiting.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
#include "lib/wire/convert.h"
#include "peercopy/handles.h"

namespace peercopy {

namespace {

Mutex channels_mutex;
absl::NoDestructor<std::vector<std::weak_ptr<LocalChannel>>> channels
    ABSL_GUARDED_BY(channels_mutex);

std::shared_ptr<LocalChannel> Register(std::shared_ptr<LocalChannel> channel) {
  MutexLock lock(channels_mutex);
  std::erase_if(*channels, std::mem_fn(&std::weak_ptr<LocalChannel>::expired));
  channels->push_back(channel);
  return channel;
}

}  // namespace

absl::Status WaitForAllCopies(const CallOptions& options) {
  RETURN_IF_ERROR(CheckNotForked());
  std::vector<std::weak_ptr<LocalChannel>> all;
  {
    MutexLock lock(channels_mutex);
    all = *channels;
  }
  for (const auto& next : all) {
    if (const std::shared_ptr<LocalChannel> channel = next.lock()) {
      RETURN_IF_ERROR(channel->ring().AwaitIdle(options));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<LocalChannel>> LocalChannel::Open(
    const ClientOptions& client, const CallOptions& options) {
  ASSIGN_OR_RETURN(std::shared_ptr<LocalLink> link,
                   LocalLink::Open(client, options));
  return Register(LeakedInChild(new LocalChannel(std::move(link))));
}

LocalChannel::LocalChannel(std::shared_ptr<LocalLink> link)
    : link_(std::move(link)),
      receiver_([link = link_] { link->Receive(); }),
      tender_([link = link_] { link->ring().Tend(); }) {}

LocalChannel::~LocalChannel() {
  ring()
      .AwaitIdle(CallOptions::Timeout(std::chrono::seconds(30)))
      .IgnoreError();
  link_->Close();
  for (std::thread* thread : {&receiver_, &tender_}) {
    const bool on_it = std::this_thread::get_id() == thread->get_id();
    on_it ? thread->detach() : thread->join();
  }
}

absl::StatusOr<LocalChannel::Reply> LocalChannel::Call(
    const local::v1::Request& request, const CallOptions& options,
    std::shared_ptr<void> keep_alive) const {
  ASSIGN_OR_RETURN(Reply reply,
                   link_->Call(request, options, std::move(keep_alive)));
  if (!reply.response.has_error()) return reply;
  if (reply.response.id() != 0) Release(reply.response.id());
  return wire::FromProto(reply.response.error());
}

}  // namespace peercopy
