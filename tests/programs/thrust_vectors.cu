// Thrust's vectors, seen from the host. Copying from the host needs no kernel.
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>

int main()
{
    thrust::host_vector<float> here{1, 2.5, 3};
    thrust::device_vector<float> there = here, none;
    exit(0);
}
