// libkymo-kokkos.so: the Kokkos Tools interface. A tool that the user named gets every call too.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/api/source_api.h"
#include "bare/text.h"
#include "kymo/user.h"

#define LABEL_BYTES 1024
#define MAX_SPACES 16
// A device's number lies between its type and its instance. Types up to this one are the host's.
#define DEVICE_TYPE_SHIFT 24
#define DEVICE_NUMBER_SHIFT 17
#define DEVICE_NUMBERS 128
enum { DEVICE_CUDA = 2, DEVICE_OPENMP_TARGET = 4, DEVICE_SYCL = 7, DEVICE_OPENACC = 8 };

struct space {
    char name[64];
};

struct programming_interface {
    void *functions[32];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char **section_names;
static uint32_t section_count;
static struct {
    struct space space;
    double bytes;
} spaces[MAX_SPACES];

// Not by getenv, which would name this library.
static void *load_other_tool(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        const char *list = text_after(*entry, "KOKKOS_TOOLS_LIBS=");
        list = list ? list : text_after(*entry, "KOKKOS_PROFILE_LIBRARY=");
        if (!list || !*list)
            continue;
        char *path = strndup(list, strcspn(list, ";"));
        void *tool = path ? dlopen(path, RTLD_NOW | RTLD_GLOBAL) : NULL;
        if (!tool)
            fprintf(stderr, "kymo: cannot load the Kokkos tool: %s\n", dlerror());
        free(path);
        // Omnitrace's library leads back here.
        return tool && dlsym(tool, "kymo_kokkos_tool") ? NULL : tool;
    }
    return NULL;
}

EXPORTED const bool kymo_kokkos_tool = true;
static void *other_tool;

static void find_other_tool(void)
{
    other_tool = load_other_tool();
}

// Not in a constructor, since programs without Kokkos get this library with Omnitrace's.
static void *other_function(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_other_tool);
    return other_tool ? dlsym(other_tool, name) : NULL;
}

#define CALLBACK(name, parameters, arguments)                              \
    static void on_##name parameters;                                      \
    EXPORTED void kokkosp_##name parameters;                               \
    void kokkosp_##name parameters                                         \
    {                                                                      \
        static __typeof__(&kokkosp_##name) theirs;                         \
        static bool sought;                                                \
        if (!LOAD(sought))                                                 \
            theirs = (__typeof__(theirs))other_function("kokkosp_" #name); \
        STORE(sought, true);                                               \
        on_##name arguments;                                               \
        if (theirs)                                                        \
            theirs arguments; /* NOLINT(bugprone-macro-parentheses) */     \
    }                                                                      \
    static void on_##name parameters

// Many parameters are only passed on to the other tool.
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)
// clang-format off
CALLBACK(init_library, (int order, uint64_t version, uint32_t count, void *devices), (order, version, count, devices)) {}
CALLBACK(finalize_library, (void), ()) {}
CALLBACK(parse_args, (int count, char **arguments), (count, arguments)) {}
CALLBACK(print_help, (char *program), (program)) {}
CALLBACK(declare_metadata, (const char *key, const char *value), (key, value)) {}
CALLBACK(provide_tool_programming_interface, (uint32_t count, struct programming_interface actions), (count, actions)) {}
CALLBACK(destroy_profile_section, (uint32_t id), (id)) {}
// clang-format on

// Fencing after every kernel would change how the program runs.
CALLBACK(request_tool_settings, (uint32_t count, bool *wants_fences), (count, wants_fences))
{
    if (!other_tool)
        *wants_fences = false;
}

static void begin_kernel(const char *name, const char *pattern, uint32_t device)
{
    char label[LABEL_BYTES];
    uint32_t type = device >> DEVICE_TYPE_SHIFT;
    bool on_device = (type >= DEVICE_CUDA && type <= DEVICE_OPENMP_TARGET) || type == DEVICE_SYCL ||
                     type == DEVICE_OPENACC;
    char *end = text_append(label, label + sizeof label - 32, name);
    end = text_append(end, label + sizeof label, pattern);
    if (on_device)
        snprintf(end, 16, "[dev%u]", (device >> DEVICE_NUMBER_SHIFT) % DEVICE_NUMBERS);
    kymo_source_push(SPAN_KERNEL, NAME_KOKKOS, label, NULL, 0);
}

#define KERNEL(kind, pattern)                                                                     \
    CALLBACK(begin_##kind, (const char *name, uint32_t device, uint64_t *id), (name, device, id)) \
    {                                                                                             \
        begin_kernel(name, pattern, device);                                                      \
    }                                                                                             \
    CALLBACK(end_##kind, (uint64_t id), (id))                                                     \
    {                                                                                             \
        kymo_source_pop(SPAN_KERNEL);                                                             \
    }

KERNEL(parallel_for, " [for]")
KERNEL(parallel_reduce, " [reduce]")
KERNEL(parallel_scan, " [scan]")
KERNEL(fence, " [fence]")

// Sections overlap regions, so a region has to be ended by its name.
static __thread struct open_region {
    struct open_region *outer;
    char name[];
} * open_region;

CALLBACK(push_profile_region, (const char *name), (name))
{
    size_t size = strlen(name) + 1;
    struct open_region *region = malloc(sizeof *region + size);
    if (!region)
        return;
    region->outer = open_region;
    open_region = region;
    kymo_region_begin(memcpy(region->name, name, size));
}

CALLBACK(pop_profile_region, (void), ())
{
    struct open_region *region = open_region;
    if (!region)
        return;
    kymo_region_end(region->name);
    open_region = region->outer;
    free(region);
}

// The other tool, if there is one, chooses a section's number.
EXPORTED void kokkosp_create_profile_section(const char *name, uint32_t *id);
void kokkosp_create_profile_section(const char *name, uint32_t *id)
{
    __typeof__(&kokkosp_create_profile_section) theirs =
        (__typeof__(theirs))other_function(__func__);
    pthread_mutex_lock(&lock);
    *id = section_count;
    if (theirs)
        theirs(name, id);
    uint32_t count = *id < UINT16_MAX * 16 ? MAX(*id + 1, section_count) : 0;
    char **names = count ? realloc(section_names, count * sizeof *names) : NULL;
    if (names) {
        memset(names + section_count, 0, (count - section_count) * sizeof *names);
        names[*id] = strdup(name);
        section_names = names;
        section_count = count;
    }
    pthread_mutex_unlock(&lock);
}

static const char *section_name(uint32_t id)
{
    pthread_mutex_lock(&lock);
    const char *name = id < section_count && section_names[id] ? section_names[id] : "(section)";
    pthread_mutex_unlock(&lock);
    return name;
}

CALLBACK(start_profile_section, (uint32_t id), (id))
{
    kymo_region_begin(section_name(id));
}

CALLBACK(stop_profile_section, (uint32_t id), (id))
{
    kymo_region_end(section_name(id));
}

CALLBACK(profile_event, (const char *name), (name))
{
    kymo_source_instant(NAME_KOKKOS, name, NULL, 0);
}

static void mark_memory(const struct space *space, const char *name, uint64_t bytes, bool allocates)
{
    char label[LABEL_BYTES];
    snprintf(label, sizeof label, "%.900s [%.64s][%s]", name, space->name,
             allocates ? "allocate" : "deallocate");
    kymo_source_instant(NAME_KOKKOS, label, "bytes", bytes);
    snprintf(label, sizeof label, "kokkos.%.64s.bytes", space->name);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MAX_SPACES; i++) {
        if (!*spaces[i].space.name)
            spaces[i].space = *space;
        if (strncmp(spaces[i].space.name, space->name, sizeof space->name) == 0) {
            kymo_counter(label, spaces[i].bytes += allocates ? (double)bytes : -(double)bytes);
            break;
        }
    }
    pthread_mutex_unlock(&lock);
}

CALLBACK(allocate_data, (struct space space, const char *name, const void *data, uint64_t bytes),
         (space, name, data, bytes))
{
    mark_memory(&space, name, bytes, true);
}

CALLBACK(deallocate_data, (struct space space, const char *name, const void *data, uint64_t bytes),
         (space, name, data, bytes))
{
    mark_memory(&space, name, bytes, false);
}

CALLBACK(begin_deep_copy,
         (struct space to_space, const char *to_name, const void *to, struct space from_space,
          const char *from_name, const void *from, uint64_t bytes),
         (to_space, to_name, to, from_space, from_name, from, bytes))
{
    char label[LABEL_BYTES];
    snprintf(label, sizeof label, "%.64s=%.400s <- %.64s=%.400s [deep_copy]", to_space.name,
             to_name, from_space.name, from_name);
    kymo_source_push(SPAN_COPY, NAME_KOKKOS, label, "bytes", bytes);
}

CALLBACK(end_deep_copy, (void), ())
{
    kymo_source_pop(SPAN_COPY);
}

static void mark_dual_view(const char *name, const char *action, bool on_device)
{
    char label[LABEL_BYTES];
    snprintf(label, sizeof label, "%.900s [%s][%s]", name, on_device ? "device" : "host", action);
    kymo_source_instant(NAME_KOKKOS, label, NULL, 0);
}

CALLBACK(dual_view_sync, (const char *name, const void *data, bool on_device),
         (name, data, on_device))
{
    mark_dual_view(name, "dual_view_sync", on_device);
}

CALLBACK(dual_view_modify, (const char *name, const void *data, bool on_device),
         (name, data, on_device))
{
    mark_dual_view(name, "dual_view_modify", on_device);
}
// NOLINTEND(misc-unused-parameters)
