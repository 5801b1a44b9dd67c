// Two ranks that wait for each other in ways that no blocking call shows.
#include <mpi.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")
#define LATE_US 300000

static int rank;

static double cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static NAMED void sum(void)
{
    int mine = 1, all;
    MPI_Allreduce(&mine, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); // in sum
}

static NAMED void residual(void)
{
    sum(); // in residual
    NO_TAIL_CALL();
}

static NAMED void energy(void)
{
    sum(); // in energy
    NO_TAIL_CALL();
}

// The sender waits for a sign that the receiver is about to poll.
static void send_late(void)
{
    int value = 0;
    MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    usleep(LATE_US);
    MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
}

static MPI_Request ask(int *value)
{
    MPI_Request request;
    MPI_Irecv(value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    return request;
}

static NAMED void spin(void)
{
    int value, done = 0;
    for (MPI_Request request = ask(&value); !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static NAMED void probe(void)
{
    int value, found = 0;
    MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    while (!found)
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static NAMED void overlap(void)
{
    int value, done = 0;
    for (MPI_Request request = ask(&value); !done;) {
        for (double end_ms = cpu_ms() + 1; cpu_ms() < end_ms;) {
        }
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
}

// No MPI can fetch a message with holes from a sender that is elsewhere.
static NAMED void neglect(void)
{
    enum { COUNT = 1 << 18 };
    double *data = calloc((size_t)2 * COUNT, sizeof *data);
    MPI_Datatype every_other;
    MPI_Type_vector(COUNT, 1, 2, MPI_DOUBLE, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank) {
        MPI_Recv(data, 1, every_other, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Request request;
        MPI_Isend(data, 1, every_other, 1, 0, MPI_COMM_WORLD, &request);
        usleep(LATE_US);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    free(data);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 30; step++)
        (step % 3 ? residual : energy)();
    void (*const ways[])(void) = {spin, probe, overlap};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        (rank ? ways[i] : send_late)();
    neglect();
    return MPI_Finalize();
}
