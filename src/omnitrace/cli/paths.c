#include "omnitrace/cli/paths.h"

#include <ctype.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/files.h"
#include "base/secrets.h"
#include "launch/ranks/rank_info.h"
#include "omnitrace/cli/config.h"

#define HASH_ENDING "_hash"

// From libiberty. Not every distribution installs its header.
void *md5_buffer(const char *text, size_t size, void *digest);

const struct path_key path_keys[] = {
    {"%argv%", "all words of the command"},
    {"%argv_hash%", "the MD5 of that"},
    {"%argt%", "%tag% and %args%"},
    {"%argt_hash%", "the MD5 of that"},
    {"%args%", "the words after the program"},
    {"%args_hash%", "the MD5 of that"},
    {"%tag%", "the program's name"},
    {"%tag_hash%", "the MD5 of that"},
    {"%arg0%", "one word, by its number"},
    {"%arg0_hash%", "the MD5 of that"},
    {"%pid%", "the process"},
    {"%ppid%", "its parent"},
    {"%pgid%", "its group"},
    {"%psid%", "its session"},
    {"%psize%", "how many children its parent has"},
    {"%job%", "SLURM_JOB_ID, or 0"},
    {"%rank%", "SLURM_PROCID, the MPI rank, or 0"},
    {"%size%", "the number of ranks"},
    {"%nid%", "the rank, or else the process"},
    {"%launch_time%", "the start, in TIME_FORMAT"},
    {"%env{HOME}%", "a variable"},
    {"%cfg{OMNITRACE_MODE}%", "a setting"},
    {"%m", "%argt_hash%"},
    {"%p", "%pid%"},
    {"%j", "%job%"},
    {"%r", "%rank%"},
    {"%s", "%size%"},
    {0},
};

static char *words_from(const text_vec *command, size_t first, size_t end)
{
    SCOPED_BUFFER(text);
    for (size_t i = first; i < MIN(end, command->count); i++) {
        const char *word = command->items[i];
        buffer_append(&text, "_", i > first);
        for (word += strspn(word, "._/"); *word; word++)
            buffer_append(&text, *word == '/' ? "_" : word, 1);
    }
    return text_copy(buffer_text(&text));
}

static text_vec without_secrets(const text_vec *command)
{
    SCOPED_BUFFER(packed);
    VEC_EACH (word, *command)
        buffer_append(&packed, *word, strlen(*word) + 1);
    return command->count ? secrets_hide_words(buffer_bytes(&packed)) : (text_vec){0};
}

// The value of a key about the command, or NULL for another key. A missing word gives "".
static char *command_key(const struct omni_invocation *invocation, const char *key,
                         bool hides_secrets)
{
    SCOPED(text_vec_free)
    text_vec replaced = omni_split(omni_text(&invocation->settings, OMNI_COMMAND_LINE), "\t ");
    const text_vec own = {.items = invocation->command.count
                                       ? invocation->command.items + invocation->program
                                       : NULL,
                          .count = invocation->command.count - invocation->program},
                   *command = replaced.count ? &replaced : &own;
    SCOPED(text_vec_free) text_vec shown = hides_secrets ? without_secrets(command) : (text_vec){0};
    command = hides_secrets ? &shown : command;
    const char *tag = command->count ? text_base_name(command->items[0])
                                     : invocation->settings.product->name,
               *digits = text_after(key, "arg");
    SCOPED_MEMORY char *rest = words_from(command, 1, SIZE_MAX);
    if (text_equal(key, "tag") || text_equal(key, "argt") || text_equal(key, "args"))
        return text_format("%s%s", text_equal(key, "args") ? "" : tag, *key == 't' ? "" : rest);
    if (text_equal(key, "argv"))
        return words_from(command, 0, SIZE_MAX);
    size_t number = digits ? strtoul(digits, NULL, 10) : 0;
    return digits && *digits && !digits[strspn(digits, "0123456789")]
               ? words_from(command, number, number + 1)
               : NULL;
}

static char *hash_key(const struct omni_invocation *invocation, const char *key)
{
    SCOPED_MEMORY char *plain = text_copy_part(key, strlen(key) - strlen(HASH_ENDING)),
                       *text = command_key(invocation, plain, false);
    if (!text)
        return NULL;
    uint32_t digest[4];
    md5_buffer(text, strlen(text), digest);
    SCOPED_BUFFER(digits);
    for (size_t i = 0; i < sizeof digest; i++)
        buffer_print(&digits, "%02x", ((uint8_t *)digest)[i]);
    return text_copy(buffer_text(&digits));
}

static uint64_t sibling_count(int parent)
{
    SCOPED_BUFFER(scratch);
    uint64_t count = 0;
    for (const char *at = file_text(&scratch, "/proc/%d/task/%d/children", parent, parent);
         at && text_take_number(&at);)
        count++;
    return MAX(count, 1);
}

static uint64_t number_in(const char *variable, uint64_t otherwise)
{
    const char *value = getenv(variable);
    return value ? strtoull(value, NULL, 10) : otherwise;
}

static char *process_key(const struct omni_invocation *invocation, const struct omni_group *group,
                         const char *key)
{
    struct rank_info rank_info;
    rank_info_find(&rank_info);
    struct omni_group own = {
        .pid = (uint64_t)getpid(), .rank = rank_info.rank, .ranks = rank_info.ranks};
    group = group ? group : &own;
    const struct {
        const char *key;
        uint64_t number;
    } numbers[] = {
        {.key = "pid", .number = group->pid},
        {.key = "ppid", .number = (uint64_t)invocation->parent_pid},
        {.key = "pgid", .number = (uint64_t)getpgrp()},
        {.key = "psid", .number = (uint64_t)getsid(0)},
        {.key = "job", .number = number_in("SLURM_JOB_ID", 0)},
        {.key = "rank", .number = group->ranks ? group->rank : number_in("SLURM_PROCID", 0)},
        {.key = "size", .number = MAX(group->ranks, 1)},
        {.key = "nid", .number = group->ranks ? group->rank : group->pid}};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (text_equal(key, numbers[i].key))
            return text_format("%" PRIu64, numbers[i].number);
    return text_equal(key, "psize") ? text_format("%" PRIu64, sibling_count(invocation->parent_pid))
                                    : NULL;
}

static char *value_of_key(const struct omni_invocation *invocation, const struct omni_group *group,
                          const char *key)
{
    char text[256];
    if (text_equal(key, "launch_time"))
        return text_copy_part(text, strftime(text, sizeof text,
                                             omni_text(&invocation->settings, OMNI_TIME_FORMAT),
                                             localtime(&invocation->launch_time)));
    if (text_ends_with(key, HASH_ENDING))
        return hash_key(invocation, key);
    if ((!text_after(key, "env{") && !text_after(key, "cfg{")) || !text_ends_with(key, "}")) {
        char *value = command_key(invocation, key, text_after(key, "arg"));
        return value ? value : process_key(invocation, group, key);
    }
    SCOPED_MEMORY char *name = text_copy_part(key + strlen("env{"), strlen(key) - strlen("env{}"));
    const char *found = *key == 'e' ? getenv(name)
                        : config_key(name) == OMNI_KEYS
                            ? NULL
                            : omni_text(&invocation->settings, config_key(name));
    char *value = text_copy(found ? found : "");
    for (char *comma = value; *key == 'c' && (comma = strchr(comma, ','));)
        *comma = '-';
    return value;
}

// The value of the key that `text` begins with, or NULL. Sets the key's length.
static char *key_at(const struct omni_invocation *invocation, const struct omni_group *group,
                    const char *text, size_t *size)
{
    static const char *const letters[128] = {
        ['m'] = "argt_hash", ['p'] = "pid", ['j'] = "job", ['r'] = "rank", ['s'] = "size"};
    const char *end = *text == '%' ? strchr(text + 1, '%')
                      : text_after(text, "$env{") || text_after(text, "$cfg{") ? strchr(text, '}')
                                                                               : NULL;
    SCOPED_MEMORY char *key =
        end ? text_copy_part(text + 1, (size_t)(end - text) - (*text == '%')) : NULL;
    char *value = key ? value_of_key(invocation, group, key) : NULL;
    *size = value ? (size_t)(end - text) + 1 : 2;
    if (value && !*value && text_after(key, "arg") && isdigit((unsigned char)key[3]))
        *size += strspn(text + *size, "-_/");
    return value || *text != '%' || text[1] & 0x80 || !letters[(int)text[1]]
               ? value
               : value_of_key(invocation, group, letters[(int)text[1]]);
}

char *path_expand(const struct omni_invocation *invocation, const struct omni_group *group,
                  const char *text)
{
    SCOPED_BUFFER(path);
    for (size_t size; *text; text += size) {
        SCOPED_MEMORY char *value = key_at(invocation, group, text, &size);
        size = value ? size : 1;
        buffer_append(&path, value ? value : text, value ? strlen(value) : 1);
    }
    return text_copy(buffer_text(&path));
}

static char *compose(const struct omni_invocation *invocation, const struct omni_group *group,
                     const char *subfolder, const char *stem, const char *suffix,
                     const char *extension)
{
    const struct omni_settings *settings = &invocation->settings;
    const char *written = omni_text(settings, OMNI_OUTPUT_PREFIX);
    SCOPED_MEMORY char *prefix =
        text_format("%s%s", written,
                    *written && isalnum((unsigned char)written[strlen(written) - 1]) ? "-" : "");
    bool is_on_name = !*subfolder || text_ends_with(prefix, "-");
    SCOPED_BUFFER(path);
    if (!strchr(stem, '/'))
        buffer_print(&path, "%s/%s%s%s%s%s%s", omni_text(settings, OMNI_OUTPUT_PATH),
                     omni_on(settings, OMNI_TIME_OUTPUT) ? "%launch_time%/" : "",
                     is_on_name ? "" : prefix, is_on_name ? "" : "/", subfolder,
                     *subfolder ? "/" : "", is_on_name ? prefix : "");
    buffer_print(&path, "%s%s.%s", stem, suffix, extension);
    char *expanded = path_expand(invocation, group, buffer_text(&path));
    for (char *doubled; (doubled = strstr(expanded, "//"));)
        memmove(doubled, doubled + 1, strlen(doubled));
    return expanded;
}

char *path_of_output(const struct omni_invocation *invocation, const struct omni_group *group,
                     const char *subfolder, const char *stem, const char *extension)
{
    return compose(invocation, group, subfolder, stem,
                   group && omni_on(&invocation->settings, OMNI_USE_PID) ? "-%nid%" : "",
                   extension);
}

char *path_of_database(const struct omni_invocation *invocation, const struct omni_group *group,
                       const char *suffix)
{
    return compose(invocation, group, "", "rocpd", suffix, "db");
}

char *path_of_recording(const struct omni_invocation *invocation)
{
    // Keeps the leading folders that expand alike for two different processes and times.
    struct omni_invocation other = *invocation;
    other.launch_time = 0;
    other.parent_pid = 0;
    SCOPED_MEMORY char *pattern =
                           text_format("%s/", omni_text(&invocation->settings, OMNI_OUTPUT_PATH)),
                       *one = path_expand(invocation,
                                          &(struct omni_group){.pid = 1, .rank = 1, .ranks = 1},
                                          pattern),
                       *another = path_expand(
                           &other, &(struct omni_group){.pid = 2, .rank = 2, .ranks = 2}, pattern);
    size_t size = 0;
    for (size_t i = 0; one[i] && one[i] == another[i]; i++)
        size = one[i] == '/' ? i + 1 : size;
    struct rank_info rank_info;
    return rank_info_find(&rank_info) ? text_format("%.*s.kymo-%s", (int)size, one, rank_info.job)
                                      : text_format("%.*s.kymo-%d-%lx", (int)size, one, getpid(),
                                                    (unsigned long)invocation->launch_time);
}
