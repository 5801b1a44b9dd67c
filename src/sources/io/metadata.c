// The calls that open, close, map, sync and look at files, from one table. Each letter of `roles`
// says what an argument is, and - that it does not matter.
//   f      a descriptor                  n  a size
//   d p    a folder's descriptor, path   o  an offset
//   e q    the same for a new name       O  open's flags
//   x v    an attribute's name and value
//   a P F  a mapping's address, protection and flags
//   D T R  a socket's domain, type and protocol
#include <fcntl.h>

#include "agent/patching/modules.h"
#include "sources/io/call.h"

#define FOR_IO IN_LIBC, .wanted = &agent.options.io

enum {
    OPENS = 1,
    CLOSES = 2,
    SEEKS = 4,
    SYNCS = 8,
    MAPS = 16,
    RETURNS_LONG = 32,
    RETURNS_ERROR = 64, // instead of setting errno
    MAY_PASS_ON = 128,  // to the next, in some versions of glibc
    IS_PASSED_TO = 256,
    LOCKS = 512,
    RENAMES = 1024,
    LINKS = 2048,
};

// One hooked function is about to call another for the same thing.
THREAD_FIELD(bool, is_forwarding);

struct metadata_call {
    struct io_call io;
    const char *roles;
    const long *words;
};

static const long *word_for(const struct metadata_call *call, char role)
{
    for (size_t i = 0; call->roles[i]; i++)
        if (call->roles[i] == role)
            return &call->words[i];
    return NULL;
}

static long word_or(const struct metadata_call *call, char role, long otherwise)
{
    const long *word = word_for(call, role);
    return word ? *word : otherwise;
}

// With other errors, the kernel may have given up before it read the text.
static const char *text_for(const struct metadata_call *call, char role)
{
    const char *text = (const char *)word_or(call, role, 0);
    int error = call->io.error;
    if (!text || !error || (error == ENOENT && role == 'p'))
        return text;
    return error != EFAULT && error != ENAMETOOLONG && memory_is_readable((uintptr_t)text) ? text
                                                                                           : NULL;
}

static struct wire_tally *file_named(const struct metadata_call *call, char folder_role,
                                     char path_role)
{
    const char *path = text_for(call, path_role);
    int dir_fd = (int)word_or(call, folder_role, AT_FDCWD);
    if (path && *path)
        return file_at(call->io.thread, dir_fd, path);
    const struct descriptor *descriptor = descriptor_find(call->io.thread, dir_fd);
    return descriptor ? descriptor->file : NULL;
}

// Beyond the bound of paths, a slice has only the name of its file's row.
static arena_ref name_within_bound(const char *text)
{
    return name_intern_in(TABLE_PATHS, 0, NAME_PLAIN, text);
}

static void add_text(struct arguments *arguments, arena_ref name, const char *text)
{
    arena_ref value = text ? name_within_bound(text) : 0;
    if (value)
        arguments_add(arguments, name, ARGUMENT_NAME, value);
}

static void add_arguments(const struct metadata_call *call, const struct wire_tally *file,
                          struct arguments *arguments)
{
    static struct {
        char role;
        bool is_int;
        unsigned type;
        const char *name;
        struct cached_name cached_name;
    } plain[] = {
        {'f', true, ARGUMENT_INT, ARG_FD},       {'n', false, ARGUMENT_UINT, ARG_SIZE},
        {'o', false, ARGUMENT_INT, ARG_OFFSET},  {'O', true, ARGUMENT_INT, "flags"},
        {'v', false, ARGUMENT_POINTER, "value"}, {'a', false, ARGUMENT_POINTER, "addr"},
        {'P', true, ARGUMENT_INT, "prot"},       {'F', true, ARGUMENT_INT, "flags"},
        {'D', true, ARGUMENT_INT, "domain"},     {'T', true, ARGUMENT_INT, "type"},
        {'R', true, ARGUMENT_INT, "protocol"},
    };
    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        const long *word = word_for(call, plain[i].role);
        if (word)
            arguments_add(arguments,
                          cached_name_get(&plain[i].cached_name, NAME_PLAIN, plain[i].name, 0),
                          plain[i].type, (uint64_t)(plain[i].is_int ? (int)*word : *word));
    }
    const char *path = text_for(call, 'p');
    if (path && *path && (!file || name_within_bound(path) != file->key.name))
        add_text(arguments, CONSTANT_NAME(NAME_PLAIN, ARG_GIVEN_PATH), path);
    add_text(arguments, CONSTANT_NAME(NAME_PLAIN, ARG_NEW_PATH), text_for(call, 'q'));
    add_text(arguments, CONSTANT_NAME(NAME_PLAIN, "name"), text_for(call, 'x'));
}

static struct wire_tally *file_after(const struct metadata_call *call, unsigned traits,
                                     struct descriptor *descriptor)
{
    const struct io_call *io = &call->io;
    long flags = word_or(call, 'O', 0);
    bool is_named =
        (int)word_or(call, 'd', AT_FDCWD) == AT_FDCWD && (flags & O_TMPFILE) != O_TMPFILE;
    if (traits & OPENS && !io->error)
        descriptor = descriptor_opened(io->thread, (int)io->result,
                                       is_named ? text_for(call, 'p') : NULL, flags & O_APPEND);
    if (descriptor)
        return descriptor->file;
    return word_for(call, 'p') ? file_named(call, 'd', 'p') : NULL;
}

static void record(struct metadata_call *call, unsigned traits, struct wire_tally *file)
{
    struct io_call *io = &call->io;
    struct io_charge charge = io_call_charge(io, file);
    if (traits & MAPS && file && !io->error)
        FETCH_ADD(file->values[FILE_MAPPED_BYTES], (uint64_t)word_or(call, 'n', 0));
    if (file || !(traits & MAPS))
        charge_metadata(&charge, traits & OPENS && !io->error ? FILE_OPENS : FILE_OTHER_CALLS,
                        traits & SYNCS ? FILE_WRITE_TIME : FILE_METADATA_TIME);
    struct arguments arguments;
    if (io_slice_begin(io, file, &arguments)) {
        add_arguments(call, file, &arguments);
        io_slice_end(io, &arguments);
    }
}

// A descriptor is linked by itself, or by its entry in /proc.
static void note_link(struct thread *thread, const struct metadata_call *call)
{
    const char *from = text_for(call, 'p'), *number = from ? text_base_name(from) : "";
    int fd = !from || !*from ? (int)word_or(call, 'd', -1)
             : (text_after(from, "/proc/") || text_after(from, "/dev/fd/")) && *number >= '0' &&
                     *number <= '9'
                 ? (int)text_take_number(&number)
                 : -1;
    if (fd >= 0)
        descriptor_note_link(thread, fd, (int)word_or(call, 'e', AT_FDCWD), text_for(call, 'q'));
}

static enum wait_kind wait_kind_of(const struct metadata_call *call, unsigned traits,
                                   const struct descriptor *descriptor)
{
    bool is_of_storage = descriptor ? descriptor->channel.type <= CHANNEL_STORAGE
                                    : traits & SYNCS || word_for(call, 'p');
    return traits & LOCKS ? WAIT_FILE_LOCK : is_of_storage ? WAIT_STORAGE : WAIT_UNKNOWN;
}

static NOINLINE long observe(const long *words, struct io_function *function, const char *roles,
                             unsigned traits, uint64_t caller)
{
    struct metadata_call call = {
        .io = {.function = function, .caller = caller}, .roles = roles, .words = words};
    struct thread *thread = agent.options.io ? io_thread() : NULL;
    if (thread && traits & IS_PASSED_TO && EXCHANGE(*is_forwarding(thread), false))
        return ((word_function *)function->hook->original)(words[0], words[1], words[2], words[3],
                                                           words[4], words[5]);
    int fd = (int)word_or(&call, 'f', -1);
    bool has_fd = thread && fd >= 0 && !(word_or(&call, 'F', 0) & MAP_ANONYMOUS);
    struct descriptor *descriptor = has_fd ? descriptor_find(thread, fd) : NULL;
    struct wire_tally *closed = traits & CLOSES && descriptor ? descriptor->file : NULL;
    // Before the close, since another thread may be given the number at once.
    if (closed) {
        channel_stamp_close(&descriptor->channel);
        descriptor_forget(fd);
    }
    if (thread && traits & MAY_PASS_ON)
        *is_forwarding(thread) = true;
    if (traits & LOCKS && descriptor) {
        struct wait_report wait = {.caller = caller};
        call.io.result = file_lock_call(function->hook, words, &descriptor->channel, &wait);
        io_call_end(&call.io, thread, &wait);
    } else {
        io_call_make(&call.io, words, wait_kind_of(&call, traits, descriptor));
    }
    long result = call.io.result;
    if (!thread || thread != thread_recorded())
        return result;
    *is_forwarding(thread) = false;
    call.io.result = traits & RETURNS_LONG ? result : (int)result;
    call.io.error = traits & RETURNS_ERROR ? (int)result : call.io.result == -1 ? errno : 0;
    if (traits & SEEKS && descriptor && !call.io.error)
        descriptor->position = (uint64_t)result;
    if (traits & RENAMES && !call.io.error)
        descriptors_note_rename();
    if (traits & LINKS && !call.io.error)
        note_link(thread, &call);
    if (call.io.thread)
        record(&call, traits, closed ? closed : file_after(&call, traits, descriptor));
    else if (traits & OPENS && !call.io.error)
        descriptor_forget((int)result);
    return result;
}

#define CAUSE_BY_TRAITS(traits) \
    ((traits)&LOCKS ? WAITS_FOR_THREAD : (traits)&CLOSES ? WAITS_FOR_DESCRIPTOR : WAITS_FOR_TIME)
#define OBSERVED(function, shown_name, roles, traits, ...)                                \
    HOOK(long, function, WORDS, .waits_for = CAUSE_BY_TRAITS(traits), __VA_ARGS__)        \
    {                                                                                     \
        static struct io_function own = {.hook = &hook_##function, .name = (shown_name)}; \
        return observe((const long[]){a, b, c, d, e, f}, &own, roles, traits, CALLER);    \
    }
#define AS(function, name, roles, traits) \
    OBSERVED(function, name, roles, traits, FOR_IO, ALWAYS_REPORTS)
#define CALL(function, roles, traits) AS(function, #function, roles, traits)
// Without I/O being recorded, these still charge the time that they sleep.
#define SLOW(function, roles, traits) \
    OBSERVED(function, #function, roles, traits, IN_LIBC, .reports = &agent.options.io)

// The memory that libc maps for malloc and for stacks is not the program's own doing.
static bool is_in_libc(uint64_t address, uint64_t known_address)
{
    static uint64_t start, end;
    if (!LOAD(end)) {
        const struct module *libc = module_table_find(modules_acquire(), known_address);
        start = libc ? libc->identity.start : 0;
        STORE(end, libc ? libc->identity.end : 1);
        modules_release();
    }
    return address >= start && address < end;
}

#define MAPPING(function, roles, traits, is_of_file)                                   \
    HOOK(long, function, WORDS, FOR_IO, ALWAYS_REPORTS, .waits_for = WAITS_FOR_TIME)   \
    {                                                                                  \
        static struct io_function own = {.hook = &hook_##function, .name = #function}; \
        if (!(is_of_file) && !hook_##function.is_traced &&                             \
            is_in_libc(CALLER, hook_##function.address))                               \
            return ((word_function *)hook_##function.original)(a, b, c, d, e, f);      \
        return observe((const long[]){a, b, c, d, e, f}, &own, roles, traits, CALLER); \
    }

// These functions call others of the table, and only those count in the file's totals.
#define AROUND(function, path)                                       \
    HOOK(long, function, (long a, long b), FOR_IO, ALWAYS_REPORTS)   \
    {                                                                \
        return around(&hook_##function, a, b, (const char *)(path)); \
    }

static long around(struct hook *hook, long a, long b, const char *path)
{
    struct thread *thread = io_thread();
    struct span span =
        thread ? span_begin(thread, hook_name(hook, NAME_IO), NULL) : (struct span){0};
    long result = ((long (*)(long, long))hook->original)(a, b);
    struct arguments arguments;
    arguments.count = 0;
    if (span.sliced && path && (result || errno == ENOENT || errno == EACCES))
        add_text(&arguments, CONSTANT_NAME(NAME_PLAIN, ARG_GIVEN_PATH), path);
    span_end(thread_recorded(), span, &arguments);
    return result;
}

// Afterwards both descriptors share a position, so both are looked up again.
#define DUPLICATES(function)                               \
    HOOK(long, function, (long a, long b, long c), FOR_IO) \
    {                                                      \
        return duplicate(&hook_##function, a, b, c);       \
    }

static long duplicate(const struct hook *hook, long a, long b, long c)
{
    long result = ((long (*)(long, long, long))hook->original)(a, b, c);
    if ((int)result >= 0 && io_thread()) {
        descriptor_forget((int)a);
        descriptor_forget((int)result);
    }
    return result;
}

HOOK(long, fcntl64, WORDS, FOR_IO)
{
    int command = (int)b;
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        return duplicate(&hook_fcntl64, a, b, c);
    bool locks = command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
                 command == F_OFD_SETLKW;
    struct channel *channel =
        locks && agent.options.wait_threshold_ticks ? channel_find((int)a) : NULL;
    if (!channel)
        return ((word_function *)hook_fcntl64.original)(a, b, c, d, e, f);
    return file_lock_call(&hook_fcntl64, (const long[]){a, b, c, d, e, f}, channel,
                          &(struct wait_report){.caller = CALLER});
}

#define CLOSES_MANY(function)                                                          \
    HOOK(long, function, (long a, long b, long c), FOR_IO)                             \
    {                                                                                  \
        long result = ((long (*)(long, long, long))hook_##function.original)(a, b, c); \
        descriptors_forget_all();                                                      \
        return result;                                                                 \
    }

// clang-format off
AS(open64, "open", "pO", OPENS) AS(__open64_nocancel, "open", "pO", OPENS) AS(openat64, "openat", "dpO", OPENS)
AS(creat64, "creat", "p", OPENS) CALL(close, "f", CLOSES) AS(__close_nocancel, "close", "f", CLOSES)
AS(lseek64, "lseek", "fo", SEEKS | RETURNS_LONG) AS(getdents64, "getdents", "f-n", RETURNS_LONG)

AS(stat64, "stat", "p", MAY_PASS_ON) AS(lstat64, "lstat", "p", MAY_PASS_ON) AS(fstat64, "fstat", "f", MAY_PASS_ON)
AS(fstatat64, "fstatat", "dp", IS_PASSED_TO) CALL(statx, "dp", 0)
AS(__xstat64, "stat", "-p", 0) AS(__lxstat64, "lstat", "-p", 0) AS(__fxstat64, "fstat", "-f", 0)
AS(__fxstatat64, "fstatat", "-dp", 0) AS(statfs64, "statfs", "p", 0) AS(fstatfs64, "fstatfs", "f", 0)
CALL(access, "p", 0) CALL(faccessat, "dp", 0) CALL(readlink, "p", RETURNS_LONG) CALL(readlinkat, "dp", RETURNS_LONG)

SLOW(fsync, "f", SYNCS) SLOW(fdatasync, "f", SYNCS) SLOW(flock, "f", LOCKS)
CALL(sync, "", SYNCS) CALL(syncfs, "f", SYNCS) CALL(sync_file_range, "fon", SYNCS) CALL(msync, "an", SYNCS)
AS(truncate64, "truncate", "pn", 0) AS(ftruncate64, "ftruncate", "fn", 0) AS(fallocate64, "fallocate", "f-on", 0)
AS(posix_fallocate64, "posix_fallocate", "fon", RETURNS_ERROR) AS(posix_fadvise64, "posix_fadvise", "fon", RETURNS_ERROR)
CALL(readahead, "fon", RETURNS_LONG)

CALL(unlink, "p", 0) CALL(unlinkat, "dp", 0) CALL(mkdir, "p", 0) CALL(mkdirat, "dp", 0) CALL(rmdir, "p", 0)
CALL(mknod, "p", MAY_PASS_ON) CALL(mknodat, "dp", IS_PASSED_TO)
CALL(rename, "pq", RENAMES) CALL(renameat, "dpeq", RENAMES | IS_PASSED_TO) CALL(renameat2, "dpeq", RENAMES | MAY_PASS_ON)
CALL(link, "pq", 0) CALL(linkat, "dpeq", LINKS) CALL(symlink, "-p", 0) CALL(symlinkat, "-dp", 0)
CALL(chmod, "p", 0) CALL(fchmod, "f", 0) CALL(fchmodat, "dp", 0)
CALL(chown, "p", 0) CALL(lchown, "p", 0) CALL(fchown, "f", 0) CALL(fchownat, "dp", 0)
CALL(utimensat, "dp", 0) CALL(futimens, "f", 0) CALL(socket, "DTR", 0)

CALL(getxattr, "pxvn", RETURNS_LONG) CALL(lgetxattr, "pxvn", RETURNS_LONG) CALL(fgetxattr, "fxvn", RETURNS_LONG)
CALL(setxattr, "pxvn", 0) CALL(lsetxattr, "pxvn", 0) CALL(fsetxattr, "fxvn", 0)
CALL(listxattr, "p-n", RETURNS_LONG) CALL(llistxattr, "p-n", RETURNS_LONG) CALL(flistxattr, "f-n", RETURNS_LONG)
CALL(removexattr, "px", 0) CALL(lremovexattr, "px", 0) CALL(fremovexattr, "fx", 0)

MAPPING(mmap, "anPFfo", MAPS | RETURNS_LONG, !(d & MAP_ANONYMOUS)) MAPPING(munmap, "an", MAPS, false)
AROUND(fopen, a) AROUND(fclose, 0)
DUPLICATES(dup) DUPLICATES(dup2) DUPLICATES(dup3)
CLOSES_MANY(close_range)
    // clang-format on
