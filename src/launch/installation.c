#include "launch/installation.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bare/hash.h"
#include "bare/text.h"
#include "base/files.h"

// The loader splits its list at spaces and colons, so an agent in such a folder needs another path.
// A job loads code from that path for as long as it runs. Nobody else may be able to take it over,
// which rules out /tmp: a cleaner may remove a link there, and then anyone can make it anew.
#define SEPARATORS ": "

char *installation_prefix(void)
{
    SCOPED_MEMORY char *program = realpath("/proc/self/exe", NULL),
                       *folder = path_folder(program ? program : ".");
    return path_folder(folder);
}

// Whether only this user and root can change what `path`, which has no links, leads to.
static bool is_protected(const char *path)
{
    for (SCOPED_MEMORY char *folder = text_copy(path);;) {
        struct stat status;
        if (stat(folder, &status) < 0 || (status.st_uid && status.st_uid != geteuid()) ||
            status.st_mode & (S_IWGRP | S_IWOTH))
            return false;
        char *slash = strrchr(folder, '/');
        if (!slash || !folder[1])
            return true;
        slash[slash == folder] = '\0';
    }
}

// NULL unless `base` is a safe place for it.
static char *link_under(const char *base, const char *target)
{
    SCOPED_MEMORY char *real_base = base ? realpath(base, NULL) : NULL;
    if (!real_base || strpbrk(real_base, SEPARATORS) || !is_protected(real_base))
        return NULL;
    SCOPED_MEMORY char *folder = text_format("%s/.kymo-links", real_base);
    struct stat status;
    if ((mkdir(folder, 0755) < 0 && errno != EEXIST) || lstat(folder, &status) < 0 ||
        !S_ISDIR(status.st_mode) || !is_protected(folder))
        return NULL;
    SCOPED_MEMORY char *link =
        text_format("%s/%016" PRIx64, folder, hash_bytes(target, strlen(target)));
    SCOPED_MEMORY char *found =
        symlink(target, link) == 0 || errno == EEXIST ? realpath(link, NULL) : NULL;
    return found && text_equal(found, target) ? EXCHANGE(link, NULL) : NULL;
}

static char *plain_path_to(const char *folder)
{
    // Root's programs may change their user, and then cannot enter root's home.
    char *link = geteuid() ? NULL : link_under("/run", folder);
    link = link ? link : link_under(getenv("HOME"), folder);
    if (link)
        return link;
    // This one lasts as long as kymo does, and the descriptor stays open for that.
    int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? NULL : text_format("/proc/%d/fd/%d", getpid(), fd);
}

struct error *agent_locate(char **path)
{
    SCOPED_MEMORY char *prefix = installation_prefix(),
                       *folder = text_format("%s/lib/kymo", prefix),
                       *real = strpbrk(folder, SEPARATORS) ? realpath(folder, NULL) : NULL,
                       *plain = real ? plain_path_to(real) : NULL;
    *path = text_format("%s/" AGENT_NAME, plain ? plain : folder);
    return access(*path, R_OK) < 0 ? error_errno("cannot read kymo's agent, %s", *path) : NULL;
}
