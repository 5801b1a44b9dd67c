// The libmpi of Open MPI 6 has only the bindings. All else, even the callbacks that mpi.h names, is
// in libopen_mpi; see ompi/Makefile.am and ompi/mpi/Makefile.am. Here an older libmpi plays that
// part.
#define _GNU_SOURCE
#include <dlfcn.h>

#define WORDS                                                                                \
    (long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, \
     long l, long m)

#define BINDING(name)                                               \
    static long(*inner_##name) WORDS;                               \
    long PMPI_##name WORDS                                          \
    {                                                               \
        if (!inner_##name)                                          \
            inner_##name = dlsym(RTLD_NEXT, "PMPI_" #name);         \
        return inner_##name(a, b, c, d, e, f, g, h, i, j, k, l, m); \
    }                                                               \
    long MPI_##name WORDS __attribute__((weak, alias("PMPI_" #name)));

#ifdef BINDINGS
BINDINGS
#endif

int PMPI_Abi_get_version(int *major, int *minor)
{
    *major = *minor = -1;
    return 0;
}
