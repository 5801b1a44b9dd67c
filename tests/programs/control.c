// Makes 1, 2, 4 and then 8 barriers, with MPI_Pcontrol between them.
#include <mpi.h>
#include <stddef.h>

static void meet(int times)
{
    while (times--)
        MPI_Barrier(MPI_COMM_WORLD);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    meet(1);
    MPI_Pcontrol(0);
    MPI_Pcontrol(2);
    meet(2);
    MPI_Pcontrol(1, "solve");
    MPI_Pcontrol(-1, "solve");
    meet(4);
    MPI_Pcontrol(0);
    meet(8);
    return MPI_Finalize();
}
