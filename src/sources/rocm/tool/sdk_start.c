// rocprofiler-register aborts if it is told of a tool and cannot open "librocprofiler-sdk.so", a
// name that AMD's wheels lack. And once told, it turns off the tools of HSA's older interface. So
// it is never told: kymo opens the SDK by its path, and passes the tables on itself.
#include "sources/rocm/tool/sdk_start.h"

#include <stdlib.h>
#include <unistd.h>

#include "sources/rocm/tool/exit_wait.h"
#include "sources/rocm/tool/sdk.h"

#define TOOL_LIST "ROCP_TOOL_LIBRARIES"
#define MAX_SAVED_VARIABLES 256

static struct {
    bool is_changed;
    char *real; // its entry in the environment, or NULL
} tool_list;
static bool has_tried_to_join, is_brought_by_us;

static char *entry_named(const char *name, size_t length)
{
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry;
    return NULL;
}

// Tools may decline unless they are the first, so kymo comes last. The SDK ignores what follows the
// last colon of a list, and must go on doing so. A tool that is linked into the program would come
// after the list; where there is one, the SDK searches all libraries, and finds ours.
static void add_to_tool_list(void)
{
    char own[PATH_MAX], *entry;
    if (dlsym(dlopen(NULL, RTLD_LAZY), "rocprofiler_configure"))
        return;
    dlerror();
    kymo_source_path(own, sizeof own, "libkymo-rocm.so");
    tool_list.real = entry_named(TOOL_LIST, strlen(TOOL_LIST));
    const char *list = tool_list.real ? tool_list.real + sizeof TOOL_LIST : "",
               *colon = strrchr(list, ':');
    int kept = (int)(colon ? (size_t)(colon - list) : strlen(list));
    if (!strchr(own, ':') &&
        asprintf(&entry, TOOL_LIST "=%.*s:%s:%s", kept, list, own, colon ? colon + 1 : "") >= 0)
        tool_list.is_changed = putenv(entry) == 0;
}

void sdk_restore_tool_list(void)
{
    if (!EXCHANGE(tool_list.is_changed, false))
        return;
    if (tool_list.real)
        putenv(tool_list.real);
    else
        unsetenv(TOOL_LIST);
}

static bool is_hsa(const struct rocm_tables *tables)
{
    return tables && tables->count && text_equal(tables->name, "hsa");
}

void sdk_enter(const char *path, const struct rocm_tables *tables, bool may_join)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    int (*is_initialized)(int *) = library ? dlsym(library, VENDOR_PREFIX "is_initialized") : NULL;
    int (*is_finalized)(int *) = library ? dlsym(library, VENDOR_PREFIX "is_finalized") : NULL;
    int state = 0;
    dlerror();
    if (!is_initialized || !is_finalized || is_initialized(&state) != 0)
        return;
    if (may_join && !state && !EXCHANGE(has_tried_to_join, true)) {
        sdk.library = library;
        sdk_explain("rocprofiler-sdk did not load kymo's tool", "");
        add_to_tool_list();
    }
    if (library == sdk.library && is_hsa(tables))
        exit_wait_lend_to_sdk(tables->tables[0], is_finalized);
    // As it would set them if it started now. A newer SDK needs them to take a second tool.
    if (!tables && is_brought_by_us) {
        setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", true);
        setenv("ROCPROFILER_REGISTER_LIBRARY", path, false);
    }
}

void sdk_leave(const struct rocm_tables *tables, int status)
{
    sdk_restore_tool_list();
    if (is_hsa(tables))
        exit_wait_take_back(tables->tables[0]);
    if (!tables && status && is_brought_by_us)
        kymo_source_note("rocprofiler-sdk refused the program's own tool, which came after kymo "
                         "had started the SDK; %s leaves it to the program",
                         "--gpu=false");
}

// The SDK sets variables for itself and for glog, which PyTorch and JAX also use.
static bool is_set_by_sdk(const char *entry)
{
    return text_after(entry, "ROCP") || text_after(entry, "GLOG_") ||
           text_after(entry, "GOOGLE_LOG_") || text_after(entry, "HSA_TOOLS_");
}

struct saved_variables {
    size_t count;
    char *entries[MAX_SAVED_VARIABLES];
};

static void save_variables(struct saved_variables *saved)
{
    saved->count = 0;
    for (char **entry = environ; entry && *entry && saved->count < MAX_SAVED_VARIABLES; entry++)
        if (is_set_by_sdk(*entry))
            saved->entries[saved->count++] = *entry;
}

static void restore_variables(const struct saved_variables *saved)
{
    struct saved_variables now;
    save_variables(&now);
    for (size_t i = 0; i < now.count && saved->count < MAX_SAVED_VARIABLES; i++) {
        char name[256], *old = NULL;
        size_t length = strcspn(now.entries[i], "=");
        for (size_t j = 0; !old && j < saved->count; j++)
            old = strncmp(saved->entries[j], now.entries[i], length + 1) ? NULL : saved->entries[j];
        snprintf(name, sizeof name, "%.*s", (int)length, now.entries[i]);
        if (!old)
            unsetenv(name);
        else if (old != now.entries[i])
            putenv(old);
    }
}

// An SDK from another release of ROCm may not fit its runtimes, so no other folder is searched.
static bool find_sdk(const char *register_path, char *path, size_t size)
{
    static const char *const names[] = {SDK_LIBRARY, SDK_LIBRARY ".1", SDK_LIBRARY ".0"};
    if (kymo_source_find_library(SDK_LIBRARY, path, size))
        return true;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        snprintf(path, size, "%.*s%s", (int)(text_base_name(register_path) - register_path),
                 register_path, names[i]);
        if (access(path, R_OK) == 0)
            return true;
    }
    return false;
}

typedef int table_taker(const char *name, uint64_t version, uint64_t instance, void **tables,
                        uint64_t count);

static table_taker *load_sdk(const char *path)
{
    void *library = dlopen(path, RTLD_LAZY);
    int (*get_version)(uint32_t *, uint32_t *, uint32_t *) =
        library ? dlsym(library, VENDOR_PREFIX "get_version") : NULL;
    table_taker *take = get_version ? dlsym(library, VENDOR_PREFIX "set_api_table") : NULL;
    uint32_t major = 0, minor = 0, patch = 0;
    if (!take) {
        const char *error = dlerror();
        sdk_explain("rocprofiler-sdk cannot be loaded (%s)", error ? error : path);
        return NULL;
    }
    get_version(&major, &minor, &patch);
    return sdk_accepts_version(10000 * major + 100 * minor + patch) ? take : NULL;
}

void sdk_give_tables(const char *register_path, const struct rocm_tables *tables)
{
    static char path[PATH_MAX];
    static table_taker *take;
    static bool has_sought;
    static uint64_t instances[2]; // HSA registers again after hsa_shut_down
    struct saved_variables saved;
    bool is_first = !EXCHANGE(has_sought, true);
    save_variables(&saved);
    if (is_first && find_sdk(register_path, path, sizeof path))
        take = load_sdk(path);
    if (take && (is_first || sdk.is_running)) {
        is_brought_by_us = true;
        sdk_enter(path, tables, true);
        sdk_leave(tables,
                  take(tables->name, tables->version, FETCH_ADD(instances[is_hsa(tables)], 1),
                       tables->tables, tables->count));
    }
    restore_variables(&saved);
}
