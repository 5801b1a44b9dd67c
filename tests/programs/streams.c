// The same few calls of HIP or, with CUDA defined, of CUDA. Its last kernel is never waited for.
#include <stdio.h>

#ifdef CUDA
#define API(name) cuda##name
#else
#define API(name) hip##name
#endif

struct triple {
    unsigned x, y, z;
};

int API(Malloc)(void **, size_t);
int API(MemcpyAsync)(void *, const void *, size_t, int, void *);
int API(LaunchKernel)(const void *, struct triple, struct triple, void **, size_t, void *);
int API(StreamSynchronize)(void *);
int API(EventRecord)(void *, void *);
int API(EventSynchronize)(void *);

// A stand-in takes a kernel's address for its name.
static int launch(const char *name, void *stream)
{
    return API(LaunchKernel)(name, (struct triple){8, 2, 1}, (struct triple){64, 1, 1},
                             (void *[]){NULL}, 512, stream);
}

int main(int count, char **words)
{
    static char data[4096];
    void *memory = data, *one = count > 1 ? NULL : data + 1, *other = count > 1 ? NULL : data + 2;
    printf("%d", API(Malloc)(&memory, sizeof data));
    printf(" %d", API(MemcpyAsync)(memory, data, 1000, 1, one));
    printf(" %d", launch("_Z5scalePfi", one));
    printf(" %d", launch("marked", other));
    if (count == 1 && (API(EventRecord)(words, other) || API(EventSynchronize)(words)))
        return 1;
    printf(" %d", API(StreamSynchronize)(one));
    printf(" %d\n", launch("last", one));
    return 0;
}
