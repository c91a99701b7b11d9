// CUB's scan and reduction, built for their code alone.
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

void launch(void *scratch, size_t &bytes, const float *in, float *out, const long *keys, long *least, int n)
{
    cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, n);
    cub::DeviceReduce::Min(scratch, bytes, keys, least, n);
}
