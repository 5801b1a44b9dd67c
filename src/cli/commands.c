#include "cli/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bare/hash.h"
#include "base/escape.h"
#include "base/files.h"

void complain(const char *format, ...)
{
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    SCOPED_MEMORY char *whole = text_format("kymo: %s", line);
    print_line(stderr, whole);
}

char *installation_prefix(void)
{
    SCOPED_MEMORY char *program = realpath("/proc/self/exe", NULL),
                       *folder = path_folder(program ? program : ".");
    return path_folder(folder);
}

// The loader splits its list at spaces and colons, so such a folder goes by a link of this user's.
static struct error *link_from_plain_path(char **folder)
{
    char *link = text_format("/tmp/kymo-%d-%016" PRIx64, (int)geteuid(),
                             hash_bytes(*folder, strlen(*folder)));
    SCOPED_MEMORY char *real = EXCHANGE(*folder, link);
    struct stat status;
    if (symlink(real, link) < 0 && errno != EEXIST)
        return error_errno("the loader cannot preload from %s, and %s cannot be made", real, link);
    SCOPED_MEMORY char *target = realpath(link, NULL);
    if (lstat(link, &status) < 0 || status.st_uid != geteuid() || !target ||
        strcmp(target, real) != 0)
        return error_new("the loader cannot preload from %s, and %s is not ours", real, link);
    utimensat(AT_FDCWD, link, NULL, AT_SYMLINK_NOFOLLOW);
    return NULL;
}

struct error *agent_locate(char **path)
{
    SCOPED_MEMORY char *prefix = installation_prefix(),
                       *folder = text_format("%s/lib/kymo", prefix);
    if (strpbrk(folder, ": "))
        TRY(link_from_plain_path(&folder));
    *path = text_format("%s/" AGENT_NAME, folder);
    return access(*path, R_OK) < 0 ? error_errno("cannot read kymo's agent, %s", *path) : NULL;
}

static struct error *load_outside_sources(struct invocation *invocation, const char *defaults,
                                          const char *config_file)
{
    static bool warned;
    struct settings *settings = &invocation->settings;
    TRY(settings_load_text(settings, defaults, "the settings built into the program"));
    if (config_file && *config_file)
        TRY(settings_load_file(settings, config_file));
    SCOPED(text_vec_free) text_vec strangers = {0};
    TRY(settings_load_variables(settings, environ, &strangers));
    TRY(settings_load_flags(settings, &invocation->line));
    VEC_EACH (name, strangers)
        if (!warned && !settings->quiet)
            complain("%s is not a setting, and is ignored", *name);
    warned = true;
    return NULL;
}

struct error *invocation_load(struct invocation *invocation, const char *defaults)
{
    struct settings *settings = &invocation->settings;
    settings_free(settings);
    settings_init(settings);
    TRY(settings_load_flags(settings, &invocation->line));
    if (invocation->line.wants_help || !(invocation->line.scope & (FOR_SELECTING | FOR_LISTING)))
        return NULL;
    SCOPED_MEMORY char *named = text_copy(settings->config_file);
    return load_outside_sources(invocation, defaults,
                                *named ? named : getenv(SETTING_VARIABLE_PREFIX "CONFIG_FILE"));
}

void invocation_free(struct invocation *invocation)
{
    settings_free(&invocation->settings);
    VEC_FREE(invocation->line.operands);
    free(invocation->folder);
}
