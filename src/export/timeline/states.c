#include "export/timeline/states.h"

const char *lane_state_name(enum lane_state state)
{
#define LANE_STATE_NAME(constant, name) name,
    static const char *const names[] = {LANE_STATES(LANE_STATE_NAME)};
    return names[state];
}

enum lane_state lane_state_of_wait(enum wait_kind kind)
{
    switch (kind) {
    case WAIT_UNKNOWN:
        return LANE_BLOCKED;
    case WAIT_SLEEP:
    case WAIT_TIMEOUT:
        return LANE_SLEEP;
    case WAIT_STORAGE:
        return LANE_IO;
    case WAIT_MUTEX:
    case WAIT_RWLOCK:
    case WAIT_SPINLOCK:
    case WAIT_FILE_LOCK:
    case WAIT_GIL:
    case WAIT_OMP_LOCK:
        return LANE_LOCK;
    case WAIT_OUTSIDE:
    case WAIT_PIPE_READ:
    case WAIT_PIPE_WRITE:
    case WAIT_SOCKET_READ:
    case WAIT_SOCKET_WRITE:
    case WAIT_EVENTFD_READ:
    case WAIT_EVENTFD_WRITE:
        return LANE_PEER;
    case WAIT_MPI:
    case WAIT_COLLECTIVE:
        return LANE_MPI;
    case WAIT_DEVICE:
        return LANE_DEVICE_WAIT;
    default:
        return LANE_THREADS;
    }
}

enum lane_state lane_state_of_function(const struct catalog *catalog, uint64_t function)
{
    const char *source = catalog_text(catalog, function_at(catalog, function)->source);
    return source_is_like_mpi(source)      ? LANE_MPI
           : text_equal(source, SOURCE_IO) ? LANE_IO
                                           : LANE_RUNNING;
}
