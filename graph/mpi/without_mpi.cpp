#include "quern/cluster.hpp"
#include "quern/error.hpp"

namespace quern {

std::shared_ptr<Cluster> join_mpi() {
    throw DeviceError("this Quern was built without MPI; install libopenmpi-dev and openmpi-bin, and build again");
}

}  // namespace quern
