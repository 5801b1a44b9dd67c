// OpenSHMEM programs with known calls, bytes and waits. The argument chooses one.
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef WITH_MPI
#include <mpi.h>
#endif

#define LATE_US 200000
#define MANY 300000

static int pe, pes;
static long flag, lock, work[SHMEM_REDUCE_MIN_WRKDATA_SIZE + 8], syncs[4][SHMEM_SYNC_SIZE];
static double real;
static long double long_real;
static float single;
static int arrivals[3];

static void check(int holds)
{
    if (!holds)
        shmem_global_exit(9);
}

// Three PEs. Only PE 0 transfers: all that it writes goes to PE 1, and all that it reads is on
// PE 2.
static void transfer(long *heap)
{
    long local[64] = {0};
    shmem_ctx_t context;
    check(shmem_ctx_create(0, &context) == 0);
    for (int i = 0; i < 10; i++)
        shmem_long_put(heap, local, 50, 1);
    shmem_putmem_nbi(heap, local, 7, 1);
    shmem_iput32(heap, local, 2, 2, 5, 1);
    shmem_ctx_short_put(context, (short *)heap, (short *)local, 3, 1);
    shmem_ctx_quiet(context);
    shmem_get128(local, heap, 4, 2);
    shmem_double_p(&real, 1.25, 1);
    shmem_ctx_float_p(context, &single, 2.5F, 1);
    shmem_longdouble_p(&long_real, 3.75L, 1);
    check(shmem_double_g(&real, 2) == 2.5);
    check(shmem_longdouble_g(&long_real, 2) == 2.25L);
    shmem_long_atomic_add(&flag, 3, 1);
    check(shmem_long_atomic_compare_swap(&flag, 0, 5, 2) == 0);
    shmem_ctx_destroy(context);
}

static void transfers(long *heap)
{
    real = pe + 0.5;
    long_real = pe + 0.25L;
    shmem_barrier_all();
    if (pe == 0)
        transfer(heap);
    shmem_barrier_all();
    check(pe != 1 || (real == 1.25 && single == 2.5F && long_real == 3.75L && flag == 3));
    shmem_broadcast64(heap, heap + 32, 5, 1, 0, 0, pes, syncs[0]);
    shmem_barrier_all();
    shmem_fcollect32(heap, heap + 32, 2, 0, 0, pes, syncs[1]);
    shmem_barrier_all();
    shmem_alltoall64(heap, heap + 32, 3, 0, 0, pes, syncs[2]);
    shmem_barrier_all();
    if (pe != 1)
        shmem_long_sum_to_all(heap, heap + 32, 6, 0, 1, 2, work, syncs[3]);
#ifdef WITH_MPI
    MPI_Allreduce(MPI_IN_PLACE, heap, 4, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
#endif
}

// The late PE first hears that the others are about to wait, so that no load changes who is late.
static void arrive(int late, int *counter)
{
    if (pe != late) {
        shmem_int_atomic_inc(counter, late);
        shmem_quiet();
        return;
    }
    shmem_int_wait_until(counter, SHMEM_CMP_EQ, pes - 1);
    usleep(LATE_US);
}

// Three PEs.
static void waits(long *heap)
{
    arrive(2, &arrivals[0]);
    shmem_sync_all();
    arrive(1, &arrivals[1]);
    if (pe == 1) {
        shmem_long_p(&flag, 1, 0);
        shmem_long_atomic_inc(&heap[8], 2);
        shmem_quiet();
    }
    if (pe == 0)
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
    while (pe == 2 && !shmem_long_test(&heap[8], SHMEM_CMP_EQ, 1))
        ;
    if (pe == 0)
        shmem_set_lock(&lock);
    shmem_barrier_all();
    arrive(0, &arrivals[2]);
    if (pe == 1)
        shmem_set_lock(&lock);
    if (pe != 2)
        shmem_clear_lock(&lock);
}

static void many(long *heap)
{
    for (long i = 0; i < MANY; i++) {
        shmem_long_p(&heap[i % 64], i, (int)(i % pes));
        if (i % 1000 == 0)
            shmem_sync_all();
    }
}

static void stuck(void)
{
    if (pe != 1)
        shmem_barrier_all();
    else
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
}

// Two PEs, until the file "stop" exists.
static void endless(long *heap)
{
    if (!pe)
        puts("ready");
    fflush(stdout);
    while (!heap[16]) {
        usleep(pe ? 20000 : 0);
        shmem_double_p(&real, 1, 1 - pe);
        shmem_long_put(heap, heap + 32, 4, 1 - pe);
        heap[17] = access("stop", F_OK) == 0;
        shmem_long_max_to_all(&heap[16], &heap[17], 1, 0, 0, pes, work, syncs[0]);
        shmem_barrier_all();
    }
}

int main(int count, char **words)
{
    const char *mode = count > 1 ? words[1] : "";
    shmem_init();
    pe = shmem_my_pe();
    pes = shmem_n_pes();
    for (int i = 0; i < 4 * SHMEM_SYNC_SIZE; i++)
        syncs[i / SHMEM_SYNC_SIZE][i % SHMEM_SYNC_SIZE] = SHMEM_SYNC_VALUE;
    long *heap = shmem_calloc(64, sizeof *heap);
    if (strcmp(mode, "transfers") == 0)
        transfers(heap);
    else if (strcmp(mode, "waits") == 0)
        waits(heap);
    else if (strcmp(mode, "many") == 0)
        many(heap);
    else if (strcmp(mode, "stuck") == 0)
        stuck();
    else if (strcmp(mode, "endless") == 0)
        endless(heap);
    shmem_finalize();
    return 0;
}
