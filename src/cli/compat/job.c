#include "cli/compat/job.h"

#include <errno.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/patterns.h"

void job_begin(struct job *job, const struct omni_brand *brand)
{
    *job = (struct job){{brand}, .launch = time(NULL), .parent_pid = getppid()};
}

void job_free(struct job *job)
{
    omni_settings_free(&job->settings);
    text_vec_free(&job->command);
}

static __attribute__((format(printf, 3, 0))) void
write_message(const struct job *job, const char *lead, const char *format, va_list arguments)
{
    char text[8192];
    vsnprintf(text, sizeof text, format, arguments);
    SCOPED_MEMORY char *line = text_format("%s%s", lead, text);
    FILE *log = job->settings.values[OMNI_LOG_FILE]
                    ? fopen(job->settings.values[OMNI_LOG_FILE], "ae")
                    : NULL;
    print_line(log ? log : stderr, line);
    if (log)
        fclose(log);
}

void job_warn(const struct job *job, const char *format, ...)
{
    SCOPED_MEMORY char *lead = text_format("[%s] warning: ", job->settings.brand->name);
    va_list arguments;
    va_start(arguments, format);
    write_message(job, lead, format, arguments);
    va_end(arguments);
}

void job_say(const struct job *job, int level, const char *format, ...)
{
    if (omni_number(&job->settings, OMNI_VERBOSE) < level)
        return;
    SCOPED_MEMORY char *lead = text_format("[%s]", job->settings.brand->name);
    va_list arguments;
    va_start(arguments, format);
    write_message(job, lead, format, arguments);
    va_end(arguments);
}

char *words_joined(const text_vec *words, const char *separator)
{
    SCOPED_BUFFER(text);
    VEC_EACH (word, *words)
        buffer_print(&text, "%s%s", word == words->items ? "" : separator, *word);
    return text_copy(buffer_text(&text));
}

struct error *job_become_command(struct job *job)
{
    VEC_PUSH(job->command, NULL);
    execvp(job->command.items[0], job->command.items);
    int status = errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    return error_with_status(status, "cannot run %s: %s", job->command.items[0], strerror(errno));
}

struct error *job_find_program(const struct job *job, const char *pattern, size_t *place)
{
    SCOPED(patterns_free) patterns wanted = {0};
    TRY(error_wrap(patterns_compile(&wanted, &(text_vec){(char **)&pattern, 1}), "--launcher"));
    for (*place = 0; *place < job->command.count; ++*place)
        if (patterns_match(&wanted, job->command.items[*place]))
            return NULL;
    return error_usage("--launcher: no word of the command matches %s", pattern);
}
