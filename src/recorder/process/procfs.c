#include "recorder/process/procfs.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

#include "bare/page.h"
#include "bare/sys.h"
#include "base/files.h"
#include "base/secrets.h"

// As proc(5) numbers them.
enum {
    STAT_STATE = 3,
    STAT_MINOR = 10,
    STAT_MAJOR = 12,
    STAT_USER = 14,
    STAT_SYSTEM = 15,
    STAT_THREADS = 20,
    STAT_BIRTH = 22,
    STAT_VIRTUAL = 23,
    STAT_RESIDENT = 24
};

bool proc_read_stat(struct buffer *scratch, int pid, int tid, struct proc_stat *stat)
{
    char *text = tid ? file_text(scratch, "/proc/%d/task/%d/stat", pid, tid)
                     : file_text(scratch, "/proc/%d/stat", pid);
    char *name = text ? strchr(text, '(') : NULL, *at = name ? strrchr(name, ')') : NULL;
    if (!at || strlen(at) < 4)
        return false;
    uint64_t fields[STAT_RESIDENT + 1] = {0}, tick_ns = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
    *stat = (struct proc_stat){.state = at[2]};
    memcpy(stat->name, name + 1, MIN((size_t)(at - name - 1), sizeof stat->name - 1));
    at += 3;
    for (int i = STAT_STATE + 1; i <= STAT_RESIDENT; i++)
        fields[i] = strtoull(at, &at, 10);
    stat->parent = (int)fields[STAT_STATE + 1];
    stat->minor_faults = fields[STAT_MINOR];
    stat->major_faults = fields[STAT_MAJOR];
    stat->user_ns = fields[STAT_USER] * tick_ns;
    stat->system_ns = fields[STAT_SYSTEM] * tick_ns;
    stat->threads = fields[STAT_THREADS];
    stat->birth = fields[STAT_BIRTH];
    stat->virtual_bytes = fields[STAT_VIRTUAL];
    stat->resident_bytes = fields[STAT_RESIDENT] * page_size_bytes();
    return true;
}

uint64_t proc_field(const char *text, const char *label)
{
    for (const char *at = text; at && (at = strstr(at, label)); at++)
        if (at == text || at[-1] == '\n')
            return strtoull(at + strlen(label), NULL, 10);
    return 0;
}

proc_mapping_vec proc_read_maps(int pid)
{
    proc_mapping_vec maps = {0};
    SCOPED_BUFFER(scratch);
    for (char *rest = file_text(&scratch, "/proc/%d/maps", pid); rest && *rest;) {
        char *at = strsep(&rest, "\n");
        struct proc_mapping mapping = {.start = strtoull(at, &at, 16)};
        mapping.end = strtoull(at + 1, &at, 16);
        mapping.executable = at[3] == 'x';
        mapping.offset = strtoull(at + 5, &at, 16);
        for (int skipped = 0; skipped < 2; skipped++) // the device and the inode
            at += 1 + strcspn(at + 1, " ");
        mapping.path = text_copy(at + strspn(at, " "));
        VEC_PUSH(maps, mapping);
    }
    return maps;
}

const struct proc_mapping *proc_mapping_around(const proc_mapping_vec *maps, uint64_t address)
{
    size_t rank = VEC_RANK(*maps, start, address);
    return rank && address < maps->items[rank - 1].end ? &maps->items[rank - 1] : NULL;
}

void proc_maps_free(proc_mapping_vec *maps)
{
    VEC_EACH (mapping, *maps)
        free(mapping->path);
    VEC_FREE(*maps);
}

char *proc_command(int pid)
{
    SCOPED_BUFFER(text);
    if (!file_text(&text, "/proc/%d/cmdline", pid))
        return text_copy("");
    return secrets_hide_packed_command(buffer_bytes(&text));
}

uint64_t proc_auxiliary_value(int pid, uint64_t type)
{
    SCOPED_BUFFER(vector);
    if (!file_text(&vector, "/proc/%d/auxv", pid))
        return 0;
    for (struct cursor in = cursor_over(buffer_bytes(&vector)); cursor_left(&in);) {
        uint64_t found = cursor_fixed(&in, 8), value = cursor_fixed(&in, 8);
        if (found == type)
            return value;
    }
    return 0;
}

bool proc_read_memory(int pid, uint64_t address, void *to, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)address, size};
    long copied = SYS(process_vm_readv, pid, &local, 1, &remote, 1);
    errno = copied < 0 ? (int)-copied : 0;
    return copied == (long)size;
}
