// An MPI program that prints how a function of its MPI's UCX begins, and then loads a library.
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int count, char **words)
{
    MPI_Init(&count, &words);
    const unsigned char *code = dlsym(RTLD_DEFAULT, "ucp_worker_progress");
    for (int i = 0; code && i < 16; i++)
        printf("%02x", code[i]);
    if (count > 1 && !dlopen(words[1], RTLD_NOW))
        return 1;
    return MPI_Finalize();
}
