#include "sources/cuda/tool/search.h"

#include <dirent.h>
#include <link.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "bare/text.h"
#include "sources/cuda/tool/cupti.h"
#include "sources/cuda/tool/driver.h"

#define LIBRARY "libcupti.so"
#define MAX_NEIGHBOURS 16

// A version is told by a file's name, since a library that has been loaded cannot be taken back:
// the program would get it when it asks for that soname.
struct search {
    unsigned oldest, newest;
    void *library;
    unsigned version; // 0 if the name does not tell
};

// Folders of loaded libraries that may have come with CUPTI.
struct neighbours {
    size_t count;
    char *folders[MAX_NEIGHBOURS];
    char *packages; // Python's
};

// CUPTI's own files are named by the year, and only their links by CUDA's version.
static unsigned version_in(const char *name)
{
    const char *number = strstr(name, ".so.");
    uint64_t version = number ? text_take_number(&number) : 0;
    return version < 1000 ? (unsigned)version : 0;
}

static void try_file(struct search *search, const char *folder, const char *name, unsigned version)
{
    char *path;
    if (search->library || (version && (version < search->oldest || version > search->newest)) ||
        asprintf(&path, "%s%s%s", folder, *folder ? "/" : "", name) < 0)
        return;
    search->library = dlopen(path, RTLD_LAZY);
    search->version = version;
    free(path);
}

static PRINTF_LIKE(2) void try_folder(struct search *search, const char *format, ...)
{
    char *folder = NULL;
    va_list arguments;
    va_start(arguments, format);
    bool is_named = !search->library && vasprintf(&folder, format, arguments) >= 0;
    va_end(arguments);
    if (!is_named)
        return;
    DIR *listing = *folder == '/' ? opendir(folder) : NULL;
    bool has_versions = false, has_bare = false;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        unsigned version = text_after(entry->d_name, LIBRARY ".") ? version_in(entry->d_name) : 0;
        has_bare |= text_equal(entry->d_name, LIBRARY);
        has_versions |= version != 0;
        if (version)
            try_file(search, folder, entry->d_name, version);
    }
    if (has_bare && !has_versions)
        try_file(search, folder, LIBRARY, 0);
    if (listing)
        closedir(listing);
    free(folder);
}

// Of NVIDIA's installer, its packages for distributions, and conda.
static void try_toolkit(struct search *search, const char *root, const char *up)
{
    static const char *const places[] = {"lib64", "lib", "extras/CUPTI/lib64"};
    for (size_t i = 0; root && *root && i < COUNT_OF(places); i++)
        try_folder(search, "%s%s/%s", root, up, places[i]);
}

static void try_beside(struct search *search, const char *folder)
{
    try_folder(search, "%s", folder);
    try_folder(search, "%s/../extras/CUPTI/lib64", folder);
    try_folder(search, "%s/../../../extras/CUPTI/lib64", folder); // from targets/*/lib
    try_folder(search, "%s/../../cuda_cupti/lib", folder);        // pip's, before CUDA 13
}

// The program's RUNPATH, LD_LIBRARY_PATH and the system's folders.
static void try_loader_folders(struct search *search)
{
    // By name, since glibc 2.34 gave it a new version.
    __typeof__(&dlinfo) ask = (__typeof__(ask))dlsym(RTLD_DEFAULT, "dlinfo");
    void *program = dlopen(NULL, RTLD_LAZY);
    Dl_serinfo size, *list = ask && ask(program, RTLD_DI_SERINFOSIZE, &size) == 0
                                 ? malloc(MAX(size.dls_size, sizeof size))
                                 : NULL;
    if (list && ask(program, RTLD_DI_SERINFOSIZE, list) == 0 &&
        ask(program, RTLD_DI_SERINFO, list) == 0) {
        const Dl_serpath *entries = list->dls_serpath;
        for (size_t i = 0; i < list->dls_cnt; i++) {
            char *folder = realpath(entries[i].dls_name, NULL);
            if (folder)
                try_beside(search, folder);
            free(folder);
        }
    }
    free(list);
}

// The loader's cache answers only whole sonames. Before CUDA 12 those had the minor version too.
static void try_loader_cache(struct search *search)
{
    char name[48];
    for (unsigned major = search->newest; major >= search->oldest; major--)
        for (int minor = major < 12 ? 8 : 0; minor >= 0; minor--) {
            if (major < 12)
                snprintf(name, sizeof name, LIBRARY ".%u.%d", major, minor);
            else
                snprintf(name, sizeof name, LIBRARY ".%u", major);
            try_file(search, "", name, major);
        }
}

static void try_compilers_toolkit(struct search *search)
{
    const char *list = secure_getenv("PATH");
    for (size_t length; list && *list && !search->library; list += length + !!list[length]) {
        char compiler[PATH_MAX];
        length = strcspn(list, ":");
        snprintf(compiler, sizeof compiler, "%.*s/nvcc", (int)length, list);
        char *path = *list == '/' ? realpath(compiler, NULL) : NULL;
        if (path) {
            *strrchr(path, '/') = '\0';
            try_toolkit(search, path, "/..");
        }
        free(path);
    }
}

static void try_everywhere(struct search *search, const struct neighbours *neighbours)
{
    static const char *const variables[] = {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"};
    for (size_t i = 0; i < neighbours->count; i++)
        try_beside(search, neighbours->folders[i]);
    if (neighbours->packages) {
        try_folder(search, "%s/nvidia/cuda_cupti/lib", neighbours->packages);
        for (unsigned major = search->newest; major >= search->oldest; major--)
            try_folder(search, "%s/nvidia/cu%u/lib", neighbours->packages, major);
    }
    try_loader_folders(search);
    char *program = realpath("/proc/self/exe", NULL);
    if (program) {
        *strrchr(program, '/') = '\0';
        try_folder(search, "%s", program);
        try_toolkit(search, program, "/..");
    }
    free(program);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        try_toolkit(search, secure_getenv(variables[i]), "");
    try_compilers_toolkit(search);
    try_loader_cache(search);
    try_toolkit(search, "/usr/local/cuda", "");
    for (unsigned major = search->newest; major >= search->oldest; major--) {
        char root[32];
        snprintf(root, sizeof root, "/usr/local/cuda-%u", major);
        try_toolkit(search, root, "");
    }
    try_toolkit(search, "/opt/cuda", "");
}

static void add_neighbour(struct neighbours *neighbours, const char *path)
{
    char *folder = neighbours->count < MAX_NEIGHBOURS ? realpath(path, NULL) : NULL;
    if (folder) {
        *strrchr(folder, '/') = '\0';
        neighbours->folders[neighbours->count++] = folder;
    }
}

static int take_module(struct dl_phdr_info *module, UNUSED size_t size, void *context)
{
    static const char *const toolkit[] = {"libcublas", "libcufft", "libcurand", "libcusparse",
                                          "libnvrtc",  "libcudnn", "libnccl"};
    struct neighbours *neighbours = context;
    const char *path = module->dlpi_name ? module->dlpi_name : "",
               *packages = strstr(path, "-packages/");
    for (size_t i = 0; i < COUNT_OF(toolkit); i++)
        if (text_after(text_base_name(path), toolkit[i]))
            add_neighbour(neighbours, path);
    if (packages && !neighbours->packages)
        neighbours->packages = strndup(path, (size_t)(packages - path) + strlen("-packages"));
    return 0;
}

// `runtime` is 0 if it is linked statically. CUPTI refuses a driver that is older than itself, and
// does not know the calls of a runtime that is newer.
static struct search search_for(unsigned runtime, const struct neighbours *neighbours)
{
    unsigned driver = MIN(driver_major_version(), NEWEST_CUDA);
    struct search searches[] = {
        {.oldest = runtime ? runtime : OLDEST_CUDA, .newest = runtime ? runtime : driver},
        {.oldest = runtime + 1, .newest = driver},
        {.oldest = OLDEST_CUDA, .newest = runtime - 1}};
    for (size_t i = 0; i < (runtime ? COUNT_OF(searches) : 1); i++) {
        if (searches[i].oldest <= searches[i].newest)
            try_everywhere(&searches[i], neighbours);
        if (searches[i].library)
            return searches[i];
    }
    return (struct search){0};
}

void *cupti_open(void)
{
    char path[PATH_MAX];
    struct search found = {0};
    if (kymo_source_find_library("libcupti", path, sizeof path))
        found.library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (found.library)
        return found.library;
    struct neighbours neighbours = {0};
    unsigned runtime = 0;
    if (kymo_source_find_library("libcudart", path, sizeof path)) {
        runtime = version_in(text_base_name(path));
        add_neighbour(&neighbours, path);
    }
    dl_iterate_phdr(take_module, &neighbours);
    found = search_for(runtime, &neighbours);
    while (neighbours.count)
        free(neighbours.folders[--neighbours.count]);
    free(neighbours.packages);
    dlerror();
    if (found.version && found.version < runtime)
        kymo_source_note(
            "calls of CUDA may be missing: the only CUPTI that was found is older than "
            "%s; set CUDA_HOME to the toolkit of that runtime",
            text_base_name(path));
    return found.library;
}
