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
    const char *log_name = omni_text(&invocation->settings, OMNI_LOG_FILE);
    FILE *log = *log_name ? fopen(log_name, "ae") : NULL;
    if (log) {
        print_message(log, line);
        fclose(log);
    }
    if (!log || invocation->settings.product->is_successor)
        print_message(stderr, line);
}

int omni_verbosity(const struct omni_settings *settings)
{
    const char *level = omni_text(settings, OMNI_LOG_LEVEL);
    if (!omni_is_default(settings, OMNI_LOG_LEVEL))
        return omni_list_has("trace", level)          ? 2
               : omni_list_has("debug", level)        ? 1
               : omni_list_has("warn warning", level) ? -1
                                                      : -2;
    double least = settings->product->is_successor && omni_on(settings, OMNI_DEBUG) ? 1 : -1;
    return (int)MIN(MAX(omni_number(settings, OMNI_VERBOSE), least), 2);
}

void omni_warn(const struct omni_invocation *invocation, const char *format, ...)
{
    if (!invocation->tells_results &&
        (invocation->is_muted || omni_verbosity(&invocation->settings) < -1))
        return;
    SCOPED_MEMORY char *lead = text_format("[%s] warning: ", invocation->settings.product->name);
    va_list arguments;
    va_start(arguments, format);
    write_message(invocation, lead, format, arguments);
    va_end(arguments);
}

void omni_log(const struct omni_invocation *invocation, int level, const char *format, ...)
{
    if (invocation->is_muted || omni_verbosity(&invocation->settings) < level)
        return;
    SCOPED_MEMORY char *lead = text_format("[%s]", invocation->settings.product->name);
    va_list arguments;
    va_start(arguments, format);
    write_message(invocation, lead, format, arguments);
    va_end(arguments);
}

void omni_log_needless(const struct omni_invocation *invocation, const char *name)
{
    if (invocation->settings.product->is_successor)
        omni_log(invocation, 0, " %s%.60s is ignored: kymo has nothing that it could tune",
                 invocation->settings.product->prefix, name);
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
