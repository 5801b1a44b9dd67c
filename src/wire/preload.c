#include "wire/preload.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "arch/abi.h"
#include "bare/sys.h"

#define LOADER_VARIABLE "LD_PRELOAD="
#define SANITIZER_VARIABLE "ASAN_OPTIONS="
#define SANITIZER_OPTIONS SANITIZER_VARIABLE "verify_asan_link_order=0:"
// It is set even if empty, since the number of our variables must be even: see preload_env_remove.
#define FILTERS_VARIABLE "KYMO_AGENT_SECCOMP="
#define MAX_VARIABLE_BYTES (128 * KIB) // the kernel's limit

enum { LEADING_VARIABLES = 3, OUR_VARIABLES = 4, MAX_INTERPRETER_DEPTH = 5, HEAD_BYTES = 256 };

// The loader ignores LD_PRELOAD when an exec raises privileges.
static bool gains_privileges(int fd, const struct stat *file)
{
    long uid = SYS(getuid), gid = SYS(getgid);
    struct statfs mount = {0};
    SYS(fstatfs, fd, &mount);
    bool honoured = !(mount.f_flags & ST_NOSUID);
    long new_uid = honoured && file->st_mode & S_ISUID ? (long)file->st_uid : SYS(geteuid);
    long new_gid = honoured && file->st_mode & S_ISGID ? (long)file->st_gid : SYS(getegid);
    return new_uid != uid || new_gid != gid ||
           (honoured && uid != 0 && SYS(fgetxattr, fd, "security.capability") > 0);
}

static bool is_loader(const char *path)
{
    const char *name = text_base_name(path);
    return text_after(name, "ld-linux") || text_after(name, "ld-2.") || text_equal(name, "ld.so");
}

static bool needs_libraries(int fd, const Elf64_Phdr *dynamic)
{
    Elf64_Dyn entries[8] = {0};
    for (uint64_t at = 0; at < dynamic->p_filesz; at += sizeof entries) {
        if (SYS(pread64, fd, entries, sizeof entries, dynamic->p_offset + at) <= 0)
            break;
        for (size_t i = 0; i < COUNT_OF(entries); i++)
            if (entries[i].d_tag == DT_NEEDED || entries[i].d_tag == DT_NULL)
                return entries[i].d_tag == DT_NEEDED;
    }
    return false;
}

// A program that has the loader only relocate it, as Go's may, runs its threads without libc.
static enum loadable check_elf(int fd, const Elf64_Ehdr *header, const char *path)
{
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != ABI_ELF_MACHINE)
        return LOADABLE_OTHER_MACHINE;
    char loader[HEAD_BYTES] = {0};
    bool has_libraries = false;
    for (unsigned i = 0; i < header->e_phnum && !(*loader && has_libraries); i++) {
        Elf64_Phdr segment = {0};
        SYS(pread64, fd, &segment, sizeof segment, header->e_phoff + i * sizeof segment);
        if (segment.p_type == PT_INTERP)
            SYS(pread64, fd, loader, MIN(segment.p_filesz, sizeof loader - 1), segment.p_offset);
        if (segment.p_type == PT_DYNAMIC)
            has_libraries = needs_libraries(fd, &segment);
    }
    if (text_after(text_base_name(loader), "ld-musl"))
        return LOADABLE_OTHER_LIBC;
    return (*loader && has_libraries) || is_loader(path) ? LOADABLE : LOADABLE_STATIC;
}

static void copy_interpreter(const char *line, char *path)
{
    while (*line == ' ' || *line == '\t')
        line++;
    while (*line && *line != ' ' && *line != '\t' && *line != '\n')
        *path++ = *line++;
    *path = '\0';
}

static long open_program(int dir_fd, const char *path)
{
    if (*path)
        return SYS(openat, dir_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    // The descriptor may be of the O_PATH kind, which cannot be read.
    char link[sizeof DESCRIPTOR_LINK + 10];
    text_append_number(text_append(link, link + sizeof link, DESCRIPTOR_LINK), (unsigned)dir_fd);
    return SYS(openat, AT_FDCWD, link, O_RDONLY | O_CLOEXEC);
}

// The loader splits its list at spaces and colons.
static bool can_preload(const char *path)
{
    for (const char *at = path; *at; at++)
        if (*at == ' ' || *at == ':')
            return false;
    return SYS(faccessat, AT_FDCWD, path, R_OK) == 0;
}

// The calls of this file, and those that the agent cannot start without.
static bool sandbox_allows_agent(void)
{
    return LIKELY(!seccomp_of_thread()) ||
           (sizeof FILTERS_VARIABLE + seccomp_text_bytes() <= MAX_VARIABLE_BYTES &&
            SYS_REQUIRE(newfstatat, AT_FDCWD) && SYS_REQUIRE(openat, AT_FDCWD) &&
            SYS_REQUIRE(pread64) && SYS_REQUIRE(faccessat, AT_FDCWD) && SYS_REQUIRE(getuid) &&
            SYS_REQUIRE(geteuid) && SYS_REQUIRE(getgid) && SYS_REQUIRE(getegid) &&
            SYS_REQUIRE(madvise, 0, 0, MADV_WIPEONFORK) && session_is_allowed());
}

enum loadable preload_check(int dir_fd, const char *path, const char *agent_path)
{
    if (!sandbox_allows_agent())
        return LOADABLE_SANDBOXED;
    char interpreter[HEAD_BYTES];
    for (int depth = 0; depth < MAX_INTERPRETER_DEPTH; depth++) {
        struct stat file = {0};
        // This also makes the kernel, not us, the first to touch a bad pointer.
        if (!path || SYS(newfstatat, dir_fd, path, &file, AT_EMPTY_PATH) < 0 ||
            !S_ISREG(file.st_mode))
            return LOADABLE_NO_FILE;
        long fd = open_program(dir_fd, path);
        if (fd < 0)
            return LOADABLE_UNREADABLE;

        union {
            char text[HEAD_BYTES];
            Elf64_Ehdr elf;
        } head = {{0}};
        SYS(pread64, fd, &head, sizeof head - 1, 0);
        enum loadable verdict = LOADABLE_UNREADABLE;
        if (text_after(head.text, ELFMAG))
            verdict = gains_privileges((int)fd, &file) ? LOADABLE_PRIVILEGED
                                                       : check_elf((int)fd, &head.elf, path);
        SYS(close, fd);

        if (!text_after(head.text, "#!")) {
            bool hidden = verdict == LOADABLE && !can_preload(agent_path);
            return hidden ? LOADABLE_AGENT_UNREADABLE : verdict;
        }
        copy_interpreter(head.text + 2, interpreter);
        path = interpreter;
        dir_fd = AT_FDCWD;
    }
    return LOADABLE_NO_FILE;
}

const char *preload_find(char *const *env, const char *name)
{
    const char *value = NULL;
    for (; env && *env && !value; env++)
        value = text_after(*env, name);
    return value;
}

bool preload_is_listed(const char *path, char *const *arguments, char *const *env)
{
    if (preload_find(env, "LD_TRACE_LOADED_OBJECTS="))
        return true;
    if (!is_loader(path) || !arguments || !*arguments)
        return false;
    if (!arguments[1])
        return true;
    // The loader's options have one value at most, so two other words in a row are the program's.
    for (char *const *word = arguments + 1; *word; word++) {
        if (text_after(*word, "--list") || text_equal(*word, "--verify") ||
            text_equal(*word, "--version"))
            return true;
        if (**word != '-' && (word == arguments + 1 || *word[-1] != '-'))
            break;
    }
    return false;
}

static size_t env_count(char *const *env)
{
    size_t count = 0;
    while (env && env[count])
        count++;
    return count;
}

static const char *value_or_empty(char *const *env, const char *name)
{
    const char *value = preload_find(env, name);
    return value ? value : "";
}

size_t preload_env_bytes(char *const *env, const char *agent_path)
{
    return (env_count(env) + OUR_VARIABLES + 1) * sizeof(char *) + sizeof SANITIZER_OPTIONS +
           text_length(value_or_empty(env, SANITIZER_VARIABLE)) + sizeof PRELOAD_ENDPOINT_VARIABLE +
           sizeof(struct endpoint) + sizeof FILTERS_VARIABLE + seccomp_text_bytes() +
           sizeof LOADER_VARIABLE + text_length(value_or_empty(env, LOADER_VARIABLE)) + 1 +
           text_length(agent_path);
}

char **preload_env_build(void *memory, char *const *env, const char *agent_path,
                         const struct endpoint *endpoint)
{
    size_t count = env_count(env);
    const char *preloads = value_or_empty(env, LOADER_VARIABLE);
    const char *ours[OUR_VARIABLES][4] = {
        {SANITIZER_OPTIONS, value_or_empty(env, SANITIZER_VARIABLE)},
        {PRELOAD_ENDPOINT_VARIABLE, (const char *)endpoint},
        {FILTERS_VARIABLE},
        {LOADER_VARIABLE, preloads, *preloads ? ":" : "", agent_path},
    };

    char **result = memory;
    char *text = (char *)(result + count + OUR_VARIABLES + 1);
    const char *limit = (char *)memory + preload_env_bytes(env, agent_path);
    for (size_t i = 0; i < OUR_VARIABLES; i++, text++) {
        result[i < LEADING_VARIABLES ? i : count + i] = text;
        for (size_t part = 0; part < COUNT_OF(ours[i]) && ours[i][part]; part++)
            text = text_append(text, limit, ours[i][part]);
        if (text_equal(ours[i][0], FILTERS_VARIABLE))
            text = seccomp_write_text(text);
    }
    for (size_t i = 0; i < count; i++)
        result[LEADING_VARIABLES + i] = env[i];
    result[count + OUR_VARIABLES] = NULL;
    return result;
}

bool preload_env_remove(char **env, struct endpoint *endpoint)
{
    const char *text = preload_find(env, PRELOAD_ENDPOINT_VARIABLE);
    if (!text || text_length(text) != offsetof(struct endpoint, terminator))
        return false;
    text_append((char *)endpoint, (char *)(endpoint + 1), text);
    seccomp_set_thread(seccomp_read_text(value_or_empty(env, FILTERS_VARIABLE)));

    // A program that we could not enter may have passed the variables on in another order.
    size_t count = env_count(env);
    if (count < OUR_VARIABLES || !text_after(env[0], SANITIZER_OPTIONS) ||
        !text_after(env[2], FILTERS_VARIABLE) || !text_after(env[count - 1], LOADER_VARIABLE))
        return true;

    size_t kept = count - OUR_VARIABLES;
    for (size_t i = 0; i < kept; i++)
        env[i] = env[LEADING_VARIABLES + i];
    env[kept] = NULL;
    // Some runtimes look for the auxiliary vector right after the environment. Pairs that say
    // "ignore me" bridge the gap.
    for (size_t i = kept + 1; i <= count; i += 2) {
        env[i] = (char *)AT_IGNORE;
        env[i + 1] = NULL;
    }
    return true;
}
