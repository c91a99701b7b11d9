/* ranks [LATE]: every rank meets at a barrier, but for LATE, which never comes. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void load_data(void) { for (;;) pause(); }

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("rank %d of %d\n", rank, size);
    fflush(stdout);
    if (argc > 1 && rank == atoi(argv[1]))
        load_data();
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
