#include "cli/compat/paths.h"

#include <ctype.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/compat/config.h"
#include "cli/placement.h"

#define HASH_ENDING "_hash"

// Of libiberty, whose header for it not every distribution has.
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

// NULL if it is no key. A word that the command lacks is "".
static char *command_key(const struct job *job, const char *key)
{
    SCOPED(text_vec_free)
    text_vec replaced = omni_split(omni_text(&job->settings, OMNI_COMMAND_LINE), "\t ");
    const text_vec own = {job->command.count ? job->command.items + job->program : NULL,
                          job->command.count - job->program},
                   *command = replaced.count ? &replaced : &own;
    const char *tag =
                   command->count ? text_base_name(command->items[0]) : job->settings.brand->name,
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

static char *hash_key(const struct job *job, const char *key)
{
    SCOPED_MEMORY char *plain = text_copy_part(key, strlen(key) - strlen(HASH_ENDING)),
                       *text = command_key(job, plain);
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

static char *process_key(const struct job *job, const struct omni_group *group, const char *key)
{
    struct placement placement;
    placement_find(&placement);
    struct omni_group own = {(uint64_t)getpid(), placement.rank, placement.ranks};
    group = group ? group : &own;
    const struct {
        const char *key;
        uint64_t number;
    } numbers[] = {{"pid", group->pid},
                   {"ppid", (uint64_t)job->parent_pid},
                   {"pgid", (uint64_t)getpgrp()},
                   {"psid", (uint64_t)getsid(0)},
                   {"job", number_in("SLURM_JOB_ID", 0)},
                   {"rank", group->ranks ? group->rank : number_in("SLURM_PROCID", 0)},
                   {"size", MAX(group->ranks, 1)},
                   {"nid", group->ranks ? group->rank : group->pid}};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (text_equal(key, numbers[i].key))
            return text_format("%" PRIu64, numbers[i].number);
    return text_equal(key, "psize") ? text_format("%" PRIu64, sibling_count(job->parent_pid))
                                    : NULL;
}

static char *value_of_key(const struct job *job, const struct omni_group *group, const char *key)
{
    char text[256];
    if (text_equal(key, "launch_time"))
        return text_copy_part(text, strftime(text, sizeof text,
                                             omni_text(&job->settings, OMNI_TIME_FORMAT),
                                             localtime(&job->launch)));
    if (text_ends_with(key, HASH_ENDING))
        return hash_key(job, key);
    if ((!text_after(key, "env{") && !text_after(key, "cfg{")) || !text_ends_with(key, "}")) {
        char *value = command_key(job, key);
        return value ? value : process_key(job, group, key);
    }
    SCOPED_MEMORY char *name = text_copy_part(key + strlen("env{"), strlen(key) - strlen("env{}"));
    const char *found = *key == 'e' ? getenv(name)
                        : config_key(name) == OMNI_KEYS
                            ? NULL
                            : omni_text(&job->settings, config_key(name));
    char *value = text_copy(found ? found : "");
    for (char *comma = value; *key == 'c' && (comma = strchr(comma, ','));)
        *comma = '-';
    return value;
}

// Sets how many characters it has.
static char *key_at(const struct job *job, const struct omni_group *group, const char *text,
                    size_t *size)
{
    static const char *const letters[128] = {
        ['m'] = "argt_hash", ['p'] = "pid", ['j'] = "job", ['r'] = "rank", ['s'] = "size"};
    const char *end = *text == '%' ? strchr(text + 1, '%')
                      : text_after(text, "$env{") || text_after(text, "$cfg{") ? strchr(text, '}')
                                                                               : NULL;
    SCOPED_MEMORY char *key =
        end ? text_copy_part(text + 1, (size_t)(end - text) - (*text == '%')) : NULL;
    char *value = key ? value_of_key(job, group, key) : NULL;
    *size = value ? (size_t)(end - text) + 1 : 2;
    if (value && !*value && text_after(key, "arg") && isdigit((unsigned char)key[3]))
        *size += strspn(text + *size, "-_/");
    return value || *text != '%' || text[1] & 0x80 || !letters[(int)text[1]]
               ? value
               : value_of_key(job, group, letters[(int)text[1]]);
}

char *path_expand(const struct job *job, const struct omni_group *group, const char *text)
{
    SCOPED_BUFFER(path);
    for (size_t size; *text; text += size) {
        SCOPED_MEMORY char *value = key_at(job, group, text, &size);
        size = value ? size : 1;
        buffer_append(&path, value ? value : text, value ? strlen(value) : 1);
    }
    return text_copy(buffer_text(&path));
}

char *path_of_output(const struct job *job, const struct omni_group *group, const char *subfolder,
                     const char *stem, const char *extension)
{
    const struct omni_settings *settings = &job->settings;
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
    buffer_print(&path, "%s%s.%s", stem, group && omni_on(settings, OMNI_USE_PID) ? "-%nid%" : "",
                 extension);
    char *expanded = path_expand(job, group, buffer_text(&path));
    for (char *doubled; (doubled = strstr(expanded, "//"));)
        memmove(doubled, doubled + 1, strlen(doubled));
    return expanded;
}

char *path_of_recording(const struct job *job)
{
    // The folders that come out the same for any process and time.
    struct job other = *job;
    other.launch = 0;
    other.parent_pid = 0;
    SCOPED_MEMORY char *pattern = text_format("%s/", omni_text(&job->settings, OMNI_OUTPUT_PATH)),
                       *one = path_expand(job, &(struct omni_group){1, 1, 1}, pattern),
                       *another = path_expand(&other, &(struct omni_group){2, 2, 2}, pattern);
    size_t size = 0;
    for (size_t i = 0; one[i] && one[i] == another[i]; i++)
        size = one[i] == '/' ? i + 1 : size;
    struct placement placement;
    return placement_find(&placement) ? text_format("%.*s.kymo-%s", (int)size, one, placement.job)
                                      : text_format("%.*s.kymo-%d-%lx", (int)size, one, getpid(),
                                                    (unsigned long)job->launch);
}
