// Prints the number of ranks in its MPI job.
#include <iostream>
#include <quern/cluster.hpp>

int main() {
    const auto cluster = quern::join_mpi();
    if (cluster->rank() == 0) std::cout << cluster->size();
}
