#ifndef PEERCOPY_LIB_TRANSFER_INLET_H_
#define PEERCOPY_LIB_TRANSFER_INLET_H_

namespace peercopy {

// A source of operations that a device loop polls, such as a client's ring.
// Only the loop's thread calls it.
class Inlet {
 public:
  virtual ~Inlet() = default;

  // Submits some of what is waiting, and says whether there was any.
  virtual bool Poll() = 0;
  // While the loop sleeps, new work must make the doorbell readable.
  virtual void SetAsleep(bool asleep) = 0;
  virtual int doorbell() const = 0;
  // Whether the loop should let go of it.
  virtual bool closed() const = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_INLET_H_
