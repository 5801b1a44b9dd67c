// Two ranks whose other neighbours are MPI_PROC_NULL. Each call moves data between those two only.
#include <mpi.h>
#include <string.h>

static int out[400], in[400];

int main(int argc, char **argv)
{
    int rank;
    MPI_Comm edges;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    // Both make the same list: before and behind in a line, then twice nobody.
    int neighbors[] = {rank ? 0 : MPI_PROC_NULL, rank ? MPI_PROC_NULL : 1, MPI_PROC_NULL,
                       MPI_PROC_NULL},
        weights[] = {1, 1, 1, 1};
    if (strcmp(argv[1], "grid") == 0)
        MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 1}, (int[]){0, 0}, 0, &edges);
    else
        MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 4, neighbors, weights, 4, neighbors, weights,
                                       MPI_INFO_NULL, 0, &edges);

    int counts[] = {rank ? 5 : 50, rank ? 50 : 5, 50, 50}, places[] = {0, 100, 200, 300};
    MPI_Aint offsets[] = {0, 400, 800, 1200};
    MPI_Datatype types[] = {MPI_SHORT, MPI_SHORT, MPI_INT, MPI_INT};
    MPI_Neighbor_alltoall(out, 100, MPI_INT, in, 100, MPI_INT, edges);
    MPI_Neighbor_allgather(out, 7, MPI_INT, in, 7, MPI_INT, edges);
    MPI_Neighbor_allgatherv(out, 5, MPI_INT, in, counts, places, MPI_INT, edges);
    MPI_Neighbor_alltoallv(out, counts, places, MPI_INT, in, counts, places, MPI_INT, edges);
    MPI_Neighbor_alltoallw(out, counts, offsets, types, in, counts, offsets, types, edges);
    MPI_Ineighbor_alltoall(out, 3, MPI_INT, in, 3, MPI_INT, edges, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&edges);

    MPI_Cart_create(MPI_COMM_SELF, 1, (int[]){1}, (int[]){0}, 0, &edges);
    MPI_Ineighbor_allgather(out, 7, MPI_INT, in, 7, MPI_INT, edges, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Sendrecv(out, 2, MPI_INT, neighbors[1], 0, in, 2, MPI_INT, neighbors[0], 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
#if MPI_VERSION >= 4
    MPI_Isendrecv(out, 9, MPI_INT, neighbors[1], 0, in, 9, MPI_INT, neighbors[0], 0, MPI_COMM_WORLD,
                  &request);
    MPI_Waitall(1, &request, &(MPI_Status){0});
#endif
    return MPI_Finalize();
}
