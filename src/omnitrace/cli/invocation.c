#include "omnitrace/cli/invocation.h"

#include <errno.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/patterns.h"
#include "base/secrets.h"
#include "launch/process/descriptors.h"

void omni_invocation_begin(struct omni_invocation *invocation, const struct omni_product *product)
{
    *invocation = (struct omni_invocation){
        .settings = {.product = product}, .launch_time = time(NULL), .parent_pid = getppid()};
}

void omni_invocation_free(struct omni_invocation *invocation)
{
    omni_settings_free(&invocation->settings);
    text_vec_free(&invocation->command);
}

static __attribute__((format(printf, 3, 0))) void
write_message(const struct omni_invocation *invocation, const char *lead, const char *format,
              va_list arguments)
{
    char text[8192];
    vsnprintf(text, sizeof text, format, arguments);
    SCOPED_MEMORY char *line = text_format("%s%s", lead, text);
    FILE *log = invocation->settings.values[OMNI_LOG_FILE]
                    ? fopen(invocation->settings.values[OMNI_LOG_FILE], "ae")
                    : NULL;
    print_message(log ? log : stderr, line);
    if (log)
        fclose(log);
}

void omni_warn(const struct omni_invocation *invocation, const char *format, ...)
{
    SCOPED_MEMORY char *lead = text_format("[%s] warning: ", invocation->settings.product->name);
    va_list arguments;
    va_start(arguments, format);
    write_message(invocation, lead, format, arguments);
    va_end(arguments);
}

void omni_log(const struct omni_invocation *invocation, int level, const char *format, ...)
{
    if (omni_number(&invocation->settings, OMNI_VERBOSE) < level)
        return;
    SCOPED_MEMORY char *lead = text_format("[%s]", invocation->settings.product->name);
    va_list arguments;
    va_start(arguments, format);
    write_message(invocation, lead, format, arguments);
    va_end(arguments);
}

char *words_joined(const text_vec *words, const char *separator)
{
    SCOPED_BUFFER(text);
    VEC_EACH (word, *words)
        buffer_print(&text, "%s%s", word == words->items ? "" : separator, *word);
    return text_copy(buffer_text(&text));
}

char *const *omni_command_words(struct omni_invocation *invocation)
{
    text_vec *command = &invocation->command;
    VEC_RESERVE(*command, command->count + 1);
    command->items[command->count] = NULL;
    return command->items;
}

struct error *omni_exec_command(struct omni_invocation *invocation)
{
    char *const *words = omni_command_words(invocation);
    execvp(*words, words);
    int status = errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    const char *reason = strerror(errno);
    SCOPED_MEMORY char *shown = secrets_hide_text(invocation->command.items[0]);
    return error_with_status(status, "cannot run %s: %s", shown, reason);
}

struct error *omni_find_program(const struct omni_invocation *invocation, const char *pattern,
                                size_t *place)
{
    SCOPED(patterns_free) patterns wanted = {0};
    TRY(error_wrap(patterns_compile(&wanted, &(text_vec){.items = (char **)&pattern, .count = 1}),
                   "--launcher"));
    for (*place = 0; *place < invocation->command.count; ++*place)
        if (patterns_match(&wanted, invocation->command.items[*place]))
            return NULL;
    return error_usage("--launcher: no word of the command matches %s", pattern);
}
