// Calls that the real NCCL answers without a device. It opens no socket for them.
#include <stdio.h>

#include "../stand_ins/nccl.h"

int main(void)
{
    ncclComm_t comm = NULL;
    printf("%d\n", ncclGroupEnd());
    printf("%d\n", ncclGroupStart());
    printf("%d\n", ncclAllReduce(NULL, NULL, 100, ncclFloat, 0, comm, NULL));
    printf("%d\n", ncclSend(NULL, 10, ncclDouble, 3, comm, NULL));
    printf("%d\n", ncclGroupEnd());
    printf("%d\n", ncclBcast(NULL, 5, ncclFloat, 0, comm, NULL));
    printf("%d\n", ncclCommInitAll(&comm, 1, NULL));
    printf("%d\n", ncclCommSplit(comm, 0, 0, &comm, NULL));
    printf("%d\n", ncclCommDestroy(comm));
    return 0;
}
