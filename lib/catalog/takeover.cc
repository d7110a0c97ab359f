#include "lib/catalog/takeover.h"

#include <map>
#include <optional>
#include <ranges>
#include <vector>

#include "absl/log/log.h"
#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/catalog/record_format.h"
#include "lib/transfer/fabric.h"

namespace peercopy {
namespace {

absl::Status Require(bool sound) {
  return sound ? absl::OkStatus()
               : absl::DataLossError("a kept record is damaged");
}

absl::StatusOr<int> DeviceOf(const Fabric& fabric, std::string_view uuid) {
  for (int device = 0; device < fabric.device_count(); ++device) {
    if (fabric.info(device).uuid == uuid) return device;
  }
  return Error(Reason::kDeviceNotFound, "device %s is gone", Quote(uuid));
}

// Turns the vault's allocations into blocks as records ask for them.
class Inheritance {
 public:
  Inheritance(Account& account, std::map<uint64_t, Vault::Deposited> deposits)
      : account_(account), unclaimed_(std::move(deposits)) {}

  absl::StatusOr<BlockPtr> Claim(const Extent& extent) {
    Claimed& claimed = claimed_[extent.allocation];
    if (claimed.blocks.empty()) RETURN_IF_ERROR(Adopt(extent, claimed));
    RETURN_IF_ERROR(Require(extent.slot_bytes == claimed.slot_bytes &&
                            extent.slot < claimed.blocks.size()));
    return claimed.blocks[extent.slot];
  }

  // What was being allocated or freed when the last worker ended.
  void DiscardTheRest() {
    for (const auto& [number, deposited] : unclaimed_) {
      account_.vault().Discard(number);
    }
  }

 private:
  // A whole allocation, or all the slots of a slab.
  struct Claimed {
    uint64_t slot_bytes = 0;
    std::vector<BlockPtr> blocks;
  };

  absl::Status Adopt(const Extent& extent, Claimed& claimed) {
    auto deposit = unclaimed_.extract(extent.allocation);
    RETURN_IF_ERROR(Require(!deposit.empty()));
    const Vault::Label label = deposit.mapped().label;
    RETURN_IF_ERROR(
        Require(extent.slot_bytes == 0 ||
                SlabPool::CanBeSlab(label.size, extent.slot_bytes)));
    ASSIGN_OR_RETURN(const int device,
                     DeviceOf(account_.fabric(), label.device_uuid));
    Allocator& allocator = account_.allocator(device);
    ASSIGN_OR_RETURN(
        BlockPtr block,
        allocator.Adopt(extent.allocation, std::move(deposit.mapped())));
    claimed = {
        extent.slot_bytes,
        extent.slot_bytes == 0
            ? std::vector{block}
            : allocator.AdoptSlab(label.location, block, extent.slot_bytes)};
    return absl::OkStatus();
  }

  Account& account_;
  std::map<uint64_t, Vault::Deposited> unclaimed_;
  std::map<uint64_t, Claimed> claimed_;
};

// Checks each record against those before it, since the catalog does not.
class Loader {
 public:
  Loader(Account& account, Inheritance& blocks, Catalog& catalog)
      : account_(account), blocks_(blocks), catalog_(catalog) {}

  absl::Status Load(RecordKind kind, std::string_view bytes) {
    switch (kind) {
      case RecordKind::kMarks:
        return Load<MarksRecord>(bytes);
      case RecordKind::kKernel:
        return Load<KernelRecord>(bytes);
      case RecordKind::kLease:
        return Load<LeaseRecord>(bytes);
      case RecordKind::kBuffer:
        return Load<BufferRecord>(bytes);
      case RecordKind::kMapping:
        return Load<MappingRecord>(bytes);
      case RecordKind::kCounter:
        return Load<CounterRecord>(bytes);
      case RecordKind::kGivenUp:
        return Load<GivenUpRecord>(bytes);
    }
    return Require(false);
  }

  // Erases what has lost its reason to be.
  void Tidy() {
    for (const Id loan : lost_loans_) {
      catalog_.Forget(RecordKind::kBuffer, loan);
    }
    // Views come after their bases, which they hold.
    for (const Id buffer : std::views::reverse(buffers_)) {
      if (catalog_.IsGarbage(buffer)) catalog_.Commit(Erase{buffer});
    }
    for (const Id id : withdrawn_kernels_) {
      if (catalog_.BuffersOf(*catalog_.kernel(id)).empty()) {
        catalog_.Commit(Erase{id});
      }
    }
  }

 private:
  template <typename Record>
  absl::Status Load(std::string_view bytes) {
    absl::Status claims;
    const auto claim = [&](const Extent& extent) {
      const absl::StatusOr<BlockPtr> block = blocks_.Claim(extent);
      claims.Update(block.status());
      return block.value_or(nullptr);
    };
    Record record;
    claims.Update(Require(RecordReader::Read(bytes, claim, record)));
    RETURN_IF_ERROR(claims);
    if constexpr (requires { record.id; }) {
      RETURN_IF_ERROR(Require(record.id != 0 && record.id <= id_ceiling_ &&
                              !catalog_.Has(record.id)));
    }
    return Restore(std::move(record));
  }

  absl::Status Restore(const MarksRecord& marks) {
    RETURN_IF_ERROR(Require(marks.id_ceiling < kHighestId));
    id_ceiling_ = marks.id_ceiling;
    catalog_.Restore(marks);
    return absl::OkStatus();
  }

  absl::Status Restore(const GivenUpRecord& given_up) {
    catalog_.Restore(given_up);
    return absl::OkStatus();
  }

  absl::Status Restore(KernelRecord kernel) {
    RETURN_IF_ERROR(
        Require(!kernel.name.empty() && !catalog_.HasKernelNamed(kernel.name)));
    Fabric& fabric = account_.fabric();
    ASSIGN_OR_RETURN(const int device, DeviceOf(fabric, kernel.device_uuid));
    kernel.lanes = fabric.shared_lanes(device);
    if (kernel.dedicated) {
      // Its memory belongs to no context, and is worth more than having its
      // own.
      const auto own = fabric.OpenLanes(device, /*dedicated=*/true);
      LOG_IF(WARNING, !own.ok())
          << "kernel " << Quote(kernel.name)
          << " shares its device's context for now: " << own.status().message();
      kernel.lanes = own.value_or(kernel.lanes);
    }
    if (kernel.built_in && !account_.MayUse(device)) {
      withdrawn_kernels_.push_back(kernel.id);
    }
    catalog_.Commit(std::move(kernel));
    return absl::OkStatus();
  }

  absl::Status Restore(LeaseRecord lease) {
    RETURN_IF_ERROR(Require(IsLeaseOrNone(lease.parent)));
    lease.awaited = lease.parent == 0;
    catalog_.Commit(lease);
    return absl::OkStatus();
  }

  absl::Status Restore(BufferRecord buffer) {
    RETURN_IF_ERROR(Require(IsLeaseOrNone(buffer.lease) &&
                            catalog_.BufferNamed(buffer.name) == nullptr));
    RETURN_IF_ERROR(Restore(buffer.meaning, buffer.size));
    if (buffer.base != 0) {
      const absl::StatusOr<const BufferRecord*> base =
          catalog_.BufferById(buffer.base);
      RETURN_IF_ERROR(Require(base.ok() && (*base)->base == 0));
      buffers_.push_back(buffer.id);
      catalog_.Commit(std::move(buffer));
      return absl::OkStatus();
    }
    const KernelRecord* kernel = catalog_.kernel(buffer.kernel);
    RETURN_IF_ERROR(Require(kernel != nullptr && buffer.offset == 0 &&
                            (buffer.location == Location::kDevice ||
                             buffer.location == Location::kHost)));
    if (buffer.loan != nullptr) {
      const absl::StatusOr<BlockPtr> block =
          account_.allocator(kernel->lanes->device).Borrow(*buffer.loan);
      if (!block.ok()) {
        // Its client has gone, and the memory with it.
        lost_loans_.push_back(buffer.id);
        return absl::OkStatus();
      }
      buffer.storage = {*block};
    }
    RETURN_IF_ERROR(
        Require((buffer.blank() || buffer.size <= Capacity(buffer.storage)) &&
                (!buffer.in_sync || buffer.size <= Capacity(buffer.twin))));
    buffers_.push_back(buffer.id);
    catalog_.Commit(std::move(buffer));
    return absl::OkStatus();
  }

  absl::Status Restore(Meaning& meaning, uint64_t size) {
    if (meaning.layout != nullptr) {
      RETURN_IF_ERROR(
          Require(SpanOf(*meaning.layout) == absl::StatusOr<uint64_t>(size)));
    }
    if (meaning.set == nullptr) return absl::OkStatus();
    meaning.set = Charged(
        *meaning.set, account_.host_budget().Force(FootprintOf(*meaning.set)));
    return Require(CheckSet(*meaning.set, size).ok());
  }

  absl::Status Restore(MappingRecord mapping) {
    RETURN_IF_ERROR(Require(catalog_.FindLease(mapping.lease).ok()));
    catalog_.Commit(std::move(mapping));
    return absl::OkStatus();
  }

  absl::Status Restore(CounterRecord counter) {
    catalog_.Commit(std::move(counter));
    return absl::OkStatus();
  }

  bool IsLeaseOrNone(Id id) const {
    return id == 0 || catalog_.FindLease(id).ok();
  }

  Account& account_;
  Inheritance& blocks_;
  Catalog& catalog_;
  Id id_ceiling_ = 0;
  std::vector<Id> buffers_;
  std::vector<Id> lost_loans_;
  // Those of devices that the tenant may no longer use.
  std::vector<Id> withdrawn_kernels_;
};

void AddDeviceKernels(Account& account, Catalog& catalog) {
  Fabric& fabric = account.fabric();
  for (const int device : account.devices()) {
    const DeviceInfo& info = fabric.info(device);
    if (catalog.DeviceKernel(info.uuid) != nullptr) continue;
    KernelRecord kernel{.id = catalog.NewId(),
                        .name = info.kernel,
                        .device_uuid = info.uuid,
                        .built_in = true,
                        .lanes = fabric.shared_lanes(device)};
    // A tenant may have used the name before it was given the device.
    while (catalog.HasKernelNamed(kernel.name)) kernel.name += '+';
    catalog.Commit(std::move(kernel));
  }
  catalog.SetDefaultKernel(
      catalog.DeviceKernel(fabric.info(account.devices().front()).uuid)->id);
}

}  // namespace

absl::Status TakeOver(Account& account, const Journal& journal,
                      Catalog& catalog) {
  ASSIGN_OR_RETURN(const Journal::Contents records, journal.Read(kCatalogKeys));
  ASSIGN_OR_RETURN(auto deposits, account.vault().List());
  Inheritance blocks(account, std::move(deposits));
  Loader loader(account, blocks, catalog);
  for (const auto& [key, bytes] : records) {
    RETURN_IF_ERROR(loader.Load(static_cast<RecordKind>(key[0]), bytes));
  }
  catalog.StartKeeping();
  loader.Tidy();
  AddDeviceKernels(account, catalog);
  account.vault().SetLocked(false);
  catalog.Flush();
  blocks.DiscardTheRest();
  return absl::OkStatus();
}

}  // namespace peercopy
