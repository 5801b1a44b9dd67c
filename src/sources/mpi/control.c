// MPI_Pcontrol does nothing by itself: it is there for profilers. All of Fortran's bindings call
// it.
#include "agent/api/device_api.h"
#include "agent/patching/hook.h"
#include "agent/session.h"

// The standard also has 2, to flush, and leaves other levels to each profiler.
enum { LEVEL_OFF, LEVEL_ON };

int PMPI_Pcontrol(int level, ...);
HOOK(int, PMPI_Pcontrol, (int level), .modules = "libmpi\0", .wanted = &agent.options.profiler_api)
{
    if (level == LEVEL_OFF || level == LEVEL_ON)
        kymo_source_request_recording(level == LEVEL_ON);
    return ORIGINAL(PMPI_Pcontrol)(level);
}
