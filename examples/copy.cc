// Stores some bytes on a device, copies them to a host buffer and reads them
// there through a mapping. Prints "hello, by route host".

#include <iostream>
#include <string_view>

#include "peercopy/client.h"

namespace {

absl::Status Run() {
  const absl::StatusOr<peercopy::Client> client = peercopy::Client::Connect();
  if (!client.ok()) return client.status();

  const auto stored =
      client->Put({.name = "greeting"}, std::string_view("hello"));
  if (!stored.ok()) return stored.status();

  // Freed when it goes out of scope, or when this process dies.
  const auto pinned = client->AllocateScoped(5, "", peercopy::Location::kHost);
  if (!pinned.ok()) return pinned.status();

  const auto copied =
      client->Copy({.source = "greeting", .destination = pinned->ref()});
  if (!copied.ok()) return copied.status();

  const auto mapping = client->Map(pinned->ref());
  if (!mapping.ok()) return mapping.status();
  std::cout << std::string_view(static_cast<char*>(mapping->data()),
                                mapping->size())
            << ", by route " << peercopy::RouteName(copied->route) << '\n';
  return client->Free("greeting");
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
