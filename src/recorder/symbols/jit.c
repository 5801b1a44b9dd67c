#include "recorder/symbols/jit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bare/bounds.h"
#include "bare/sys.h"
#include "base/files.h"
#include "recorder/symbols/frames.h"

// About a million functions, which take the recorder a third of a second.
#define MAX_MAP_BYTES (64 * MIB)
#define FILE_TIME_STEP_NS (2 * NS_PER_S) // of the coarsest file systems

// Each may turn out to be a function of its own. Weights are uses in stacks.
static const struct bound addresses_bound = {.size = 100000, .step = 1024, .first_price = 4};

struct jit_address {
    uint64_t address;
    uint32_t location;
    const char *name;
};
typedef VEC(struct jit_address) jit_address_vec;

// Addresses outside every module, and where their names will be found.
struct image_jit {
    id_vec locations;
    int pid;             // as the process knows it
    int folder_fd;       // its /tmp; -1 if that is ours
    uint32_t later_user; // the one that it had changed to by its first such address
};

struct jit {
    struct sink *out;
    struct frames *frames;
    uint32_t module; // "[jit]" in the catalog; 0 until it is needed
    uint64_t addresses;
    struct candidates *candidates;
};

struct jit *jit_new(struct sink *out, struct frames *frames)
{
    struct jit *jit = NEW(struct jit);
    *jit = (struct jit){.out = out, .frames = frames};
    return jit;
}

// Later lines win, since code is replaced.
static void apply_map(char *text, const jit_address_vec *addresses)
{
    while (text) {
        char *at = strsep(&text, "\n");
        uint64_t start = strtoull(at, &at, 16), size = strtoull(at, &at, 16);
        at += strspn(at, " \t");
        for (size_t i = VEC_RANK(*addresses, address, start - 1);
             *at && i < addresses->count && addresses->items[i].address - start < size; i++)
            addresses->items[i].name = at;
    }
}

// The map is read after the process has gone, so what only it can tell is found out now.
static void look_at_process(struct process *process)
{
    SCOPED_BUFFER(scratch);
    const char *status = file_text(&scratch, "/proc/%d/status", process->pid),
               *users = status ? strstr(status, "\nUid:") : NULL,
               *pids = status ? strstr(status, "\nNSpid:") : NULL;
    struct image_jit *map = STATE_OF(process->space.jit);
    map->pid = process->pid;
    map->later_user = process->user;
    for (int i = 0; users && i < 4; i++) // the last is the one that owns new files
        map->later_user = (uint32_t)text_take_number(&users);
    for (const char *end = pids ? strchr(pids + 1, '\n') : NULL; end && pids < end;)
        map->pid = (int)text_take_number(&pids);

    // Containers and systemd's services have a /tmp of their own.
    SCOPED_MEMORY char *folder = text_format("/proc/%d/root/tmp", process->pid);
    struct stat theirs, ours;
    bool is_other = stat(folder, &theirs) == 0 && stat("/tmp", &ours) == 0 &&
                    (theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino);
    map->folder_fd = is_other ? open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
}

uint32_t jit_location(struct jit *jit, struct process *process, uint64_t address)
{
    uint64_t price = bound_price(addresses_bound, jit->addresses);
    if (price && !jit->candidates)
        catalog_note(jit->out->catalog,
                     "there is so much generated code that rare parts are " OTHER_GENERATED_CODE);
    if (price &&
        candidates_credit(STATE_OF(jit->candidates), address ^ process->space.generation << 48, 1)
                ->weight < price)
        return 0;
    jit->addresses++;
    if (!process->space.jit)
        look_at_process(process);
    VEC_PUSH(process->space.jit->locations,
             location_add(jit->out->catalog, (struct location_item){.address = address}));
    return VEC_LAST(process->space.jit->locations);
}

// Anyone can put anything into /tmp, and a process with the same id may have left its map there.
static const char *refusal_of(const struct stat *status, const struct process *process)
{
    // A process's birth is counted in ticks since the boot.
    uint64_t birth_ns = sys_clock_ns(CLOCK_REALTIME) - sys_clock_ns(CLOCK_BOOTTIME) +
                        process->birth * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
    if (!S_ISREG(status->st_mode) || status->st_nlink > 1)
        return "it is a link, or no regular file";
    if (status->st_uid != process->user && status->st_uid != process->space.jit->later_user)
        return "it belongs to another user than the process";
    return timespec_to_ns(status->st_mtim) + FILE_TIME_STEP_NS < birth_ns
               ? "it is older than the process"
               : NULL;
}

// The text of the map, or NULL if there is none to be trusted.
static char *read_map(struct sink *out, const struct process *process, struct buffer *text)
{
    const struct image_jit *map = process->space.jit;
    SCOPED_MEMORY char *path = text_format("/tmp/perf-%d.map", map->pid);
    // O_PATH opens neither a pipe nor a device, and with O_NOFOLLOW gives a link itself.
    SCOPED_FD int place = openat(map->folder_fd, map->folder_fd < 0 ? path : text_base_name(path),
                                 O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (place < 0 || fstat(place, &status) < 0)
        return NULL;
    const char *refusal = refusal_of(&status, process);
    SCOPED_MEMORY char *link = text_format(DESCRIPTOR_LINK "%d", place);
    SCOPED_FD int fd = refusal ? -1 : open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    size_t size = MIN((size_t)status.st_size, MAX_MAP_BYTES),
           skipped = (size_t)status.st_size - size;
    if (fd < 0 || !fd_read_at(fd, buffer_room(text, size + 1), size, skipped)) {
        catalog_note(out->catalog, "generated code is not named from %s: %s", path,
                     refusal ? refusal : strerror(errno));
        return NULL;
    }
    text->items[size] = '\0';
    if (skipped)
        catalog_note(out->catalog, "only the last %d MiB of %s were read",
                     (int)(MAX_MAP_BYTES / MIB), path);
    return skipped ? memchr(text->items, '\n', size) : (char *)text->items;
}

void jit_end_image(struct jit *jit, struct process *process)
{
    struct catalog *catalog = jit->out->catalog;
    if (!process->space.jit)
        return;
    jit_address_vec addresses = {0};
    VEC_EACH (location, process->space.jit->locations)
        VEC_PUSH(addresses,
                 {.address = location_at(catalog, *location)->address, .location = *location});
    VEC_SORT(addresses, number_order);

    SCOPED_BUFFER(content);
    apply_map(read_map(jit->out, process, &content), &addresses);
    close_fd_at(&process->space.jit->folder_fd);

    if (!jit->module)
        jit->module =
            module_add(catalog, (struct module_item){.name = catalog_string(catalog, "[jit]")});
    VEC_EACH (entry, addresses) {
        uint32_t function = catalog_function(catalog, entry->name ? entry->name : "[unknown]",
                                             entry->name ? jit->module : 0, FUNCTION_CODE);
        uint32_t frame = frame_intern(jit->frames, (struct frame_item){.function = function});
        location_edit(catalog, entry->location)->frame = frame;
    }
    VEC_FREE(addresses);
    VEC_FREE(process->space.jit->locations);
    free(process->space.jit);
}

void jit_free(struct jit *jit)
{
    free(jit->candidates);
    free(jit);
}
