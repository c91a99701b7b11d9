// mpi_scatter [GUILTY]: every rank runs a kernel, which faults on rank GUILTY, and then they meet.
#include <mpi.h>
#include <cstdio>
#include <cstdlib>

__global__ void scatter(float *out, int stride)
{
    int index = threadIdx.x * stride;
    out[index] = 1.0f;
}

int main(int argc, char **argv)
{
    int rank;
    float *out;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int stride = argc > 1 && rank == atoi(argv[1]) ? 1 << 24 : 1;
    cudaMalloc(&out, 32 * sizeof(float));
    scatter<<<1, 32>>>(out, stride);
    cudaDeviceSynchronize();
    MPI_Barrier(MPI_COMM_WORLD);
    printf("rank %d is done\n", rank);
    return MPI_Finalize();
}
