// A driver's threads stay behind in the parent of a fork, with whatever locks they held. In the child, any call of
// OpenCL may then wait for ever, even on a device that the child opens by itself.
#pragma once

namespace quern::detail {

/// Goes before the first call of OpenCL. The child of an earlier fork is a process like any other.
void watch_for_forks();
/// Whether this process comes from a fork after that. If so, destructors leave the driver's objects as they are.
bool is_forked_child();
/// Throws a DeviceError if it does.
void refuse_forked_child();

}  // namespace quern::detail
