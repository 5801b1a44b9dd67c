#include "sources/python/tool/lock.h"

#include <dlfcn.h>
#include <pthread.h>

#include "sources/python/tool/calls.h"

// A PyMutex, since a thread that waits for one lets the collector stop the world meanwhile.
static uint8_t mutex;
static void (*mutex_lock)(uint8_t *), (*mutex_unlock)(uint8_t *);
static PER_THREAD unsigned depth;

// Its holder may have been another thread, which the child does not have.
static void free_in_child(void)
{
    mutex = depth > 0;
}

// The package may use objects before the tracer is started.
__attribute__((constructor)) static void learn_of_free_threading(void)
{
    interpreter.is_free_threaded = dlsym(RTLD_DEFAULT, "_Py_DecRefShared");
    interpreter.head_bytes = (interpreter.is_free_threaded ? 4 : 2) * sizeof(void *);
    mutex_lock = dlsym(RTLD_DEFAULT, "PyMutex_Lock");
    mutex_unlock = dlsym(RTLD_DEFAULT, "PyMutex_Unlock");
    dlerror();
    if (interpreter.is_free_threaded)
        pthread_atfork(NULL, NULL, free_in_child);
}

bool tracer_lock_acquire(void)
{
    if (interpreter.is_free_threaded && !depth++)
        mutex_lock(&mutex);
    return interpreter.is_free_threaded;
}

void tracer_lock_release(const bool *is_held)
{
    if (*is_held && !--depth)
        mutex_unlock(&mutex);
}
