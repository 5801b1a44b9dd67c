// The three formats of config files.
#include <ctype.h>
#include <expat.h>

#include "base/files.h"
#include "omnitrace/cli/config.h"
#include "omnitrace/cli/paths.h"
#include "omnitrace/export/json.h"
#include "settings/config_text.h"

// Files can name further files, and variables can repeat other variables. These bound both, far
// above any real config.
#define MOST_FILES 64
#define LONGEST_VALUE (64 * KIB)
#define ENVIRONMENT_MARK "$env:"

static size_t name_size(const char *text)
{
    size_t size = 0;
    while (isalnum((unsigned char)text[size]) || text[size] == '_')
        size++;
    return size;
}

static const char *variable_named(const struct config_reader *reader, const char *name)
{
    for (size_t i = 0; i < reader->variables.count; i += 2)
        if (text_equal(reader->variables.items[i], name))
            return reader->variables.items[i + 1];
    return NULL;
}

// Path keys such as $env{X} are left for later, and so is the dollar that ends a pattern.
static struct error *expand(const struct config_reader *reader, const char *text,
                            struct buffer *out)
{
    while (*text && out->count < LONGEST_VALUE) {
        const char *of_environment = text_after(text, ENVIRONMENT_MARK),
                   *start = of_environment ? of_environment : text + 1 + (text[1] == '{');
        size_t size = *text == '$' ? name_size(start) : 0;
        if (!size || text_after(text, "$env{") || text_after(text, "$cfg{")) {
            buffer_append(out, text++, 1);
            continue;
        }
        SCOPED_MEMORY char *name = text_copy_part(start, size);
        const char *value = of_environment ? getenv(name) : variable_named(reader, name);
        if (!value && !of_environment)
            return error_usage("$%s is not defined; for the environment's, write $env:%s", name,
                               name);
        buffer_print(out, "%s", value ? value : "");
        text = start + size + (start[-1] == '{' && start[size] == '}');
    }
    return *text ? error_usage("the value is longer than 64 kB") : NULL;
}

static struct error *read_line(struct config_reader *reader, const char *origin, char *line)
{
    line = text_trimmed(line);
    if (!*line || *line == '#')
        return NULL;
    SCOPED_MEMORY char *name = text_copy_part(line, strcspn(line, " \t="));
    char *rest = line + strlen(name), *written;
    rest += strspn(rest, " \t");
    if (!*name)
        return error_usage("%s: there is no name before the =", origin);
    SCOPED_BUFFER(expanded);
    TRY(error_wrap(config_text_value(rest + (*rest == '='), &written), "%s", origin));
    TRY(error_wrap(expand(reader, written, &expanded), "%s", origin));
    const char *value = buffer_text(&expanded);
    if (text_after(name, ENVIRONMENT_MARK)) {
        setenv(name + strlen(ENVIRONMENT_MARK), value, false);
        const char *variable = name + strlen(ENVIRONMENT_MARK);
        return text_after(variable, reader->invocation->settings.product->prefix)
                   ? config_take(reader, origin, variable, value)
                   : NULL;
    }
    if (*name != '$')
        return config_take(reader, origin, name, value);
    VEC_PUSH(reader->variables, text_copy(name + 1));
    VEC_PUSH(reader->variables, text_copy(value));
    return NULL;
}

static struct error *read_lines(struct config_reader *reader, const char *path, const char *text)
{
    SCOPED_MEMORY char *copy = text_copy(text);
    char *rest = copy;
    for (int number = 1; rest; number++) {
        SCOPED_MEMORY char *origin = text_format("%s:%d", path, number);
        TRY(read_line(reader, origin, strsep(&rest, "\n")));
    }
    return NULL;
}

static int line_of(const char *text, const char *word)
{
    int line = 1;
    SCOPED_MEMORY char *quoted = text_format("\"%s\"", word);
    for (const char *end = strstr(text, quoted); end && text < end; text++)
        line += *text == '\n';
    return line;
}

static struct error *read_json(struct config_reader *reader, const char *path, const char *text)
{
    json_error_t failure;
    SCOPED_JSON *root = json_loads(text, JSON_REJECT_DUPLICATES, &failure);
    if (!root)
        return error_usage("%s:%d: %s", path, failure.line, failure.text);
    json_t *top = json_object_iter_value(json_object_iter(root)), *entry,
           *settings = json_at(top, "metadata", NULL) ? json_at(top, "metadata", "settings", NULL)
                                                      : json_at(top, "settings", NULL);
    if (!json_is_object(settings))
        return error_usage("%s:1: there is no object %s.settings; a preset goes to --preset", path,
                           reader->invocation->settings.product->config_key);
    const char *name;
    json_object_foreach(settings, name, entry)
    {
        json_t *value = json_is_object(entry) ? json_at(entry, "value", NULL) : entry;
        SCOPED_MEMORY char *origin = text_format("%s:%d", path, line_of(text, name)),
                           *spelled = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        if (text_equal(name, "cereal_class_version"))
            continue;
        if (!spelled || json_is_object(value) || json_is_array(value) || json_is_null(value))
            return error_usage("%s: %s needs a \"value\" that is a text, a number, true or false",
                               origin, name);
        // A run's metadata names the files that it has read, and holds their values already.
        if (!json_at(top, "metadata", NULL) || config_key(name) != OMNI_CONFIG_FILE)
            TRY(config_take(reader, origin, name,
                            json_is_string(value) ? json_string_value(value) : spelled));
    }
    return NULL;
}

struct xml_reading {
    struct config_reader *reader;
    const char *path;
    XML_Parser parser;
    text_vec open;
    struct buffer text;
    bool has_settings;
    struct error *error;
};

static void on_element(void *context, const char *name, UNUSED const char **attributes)
{
    struct xml_reading *work = context;
    VEC_PUSH(work->open, text_copy(name));
    work->has_settings |= text_equal(name, "settings");
    work->text.count = 0;
}

static void on_text(void *context, const char *text, int size)
{
    buffer_append(&((struct xml_reading *)context)->text, text, (size_t)size);
}

static void on_element_end(void *context, const char *name)
{
    struct xml_reading *work = context;
    size_t depth = work->open.count;
    if (!work->error && depth >= 3 && text_equal(name, "value") &&
        text_equal(work->open.items[depth - 3], "settings")) {
        SCOPED_MEMORY char *origin =
            text_format("%s:%lu", work->path, XML_GetCurrentLineNumber(work->parser));
        work->error = config_take(work->reader, origin, work->open.items[depth - 2],
                                  text_trimmed(buffer_text(&work->text)));
    }
    free(work->open.items[--work->open.count]);
}

static struct error *read_xml(struct config_reader *reader, const char *path, const char *text)
{
    struct xml_reading work = {.reader = reader, .path = path, .parser = XML_ParserCreate("UTF-8")};
    XML_SetUserData(work.parser, &work);
    XML_SetElementHandler(work.parser, on_element, on_element_end);
    XML_SetCharacterDataHandler(work.parser, on_text);
    if (XML_Parse(work.parser, text, (int)strlen(text), true) != XML_STATUS_OK && !work.error)
        work.error = error_usage("%s:%lu: %s", path, XML_GetCurrentLineNumber(work.parser),
                                 XML_ErrorString(XML_GetErrorCode(work.parser)));
    XML_ParserFree(work.parser);
    text_vec_free(&work.open);
    buffer_free(&work.text);
    return work.error || work.has_settings
               ? work.error
               : error_usage("%s:1: there is no element <settings>", path);
}

struct error *config_read_text(struct config_reader *reader, const char *path, const char *text)
{
    const char *name = text_base_name(path);
    return (strcasestr(name, ".json")  ? read_json
            : strcasestr(name, ".xml") ? read_xml
                                       : read_lines)(reader, path, text);
}

struct error *config_read_files(struct config_reader *reader, const char *list)
{
    SCOPED(text_vec_free) text_vec paths = omni_split(list, ":;,");
    VEC_EACH (written, paths) {
        SCOPED_MEMORY char *path = path_expand(reader->invocation, NULL, text_trimmed(*written)),
                           *real = realpath(path, NULL), *text = NULL;
        bool is_known = false;
        VEC_EACH (file, reader->files)
            is_known |= real && text_equal(*file, real);
        if (is_known)
            continue;
        if (reader->files.count == MOST_FILES)
            return error_usage("%s: more than %d config files are named", path, MOST_FILES);
        TRY(config_text_read(path, &text));
        VEC_PUSH(reader->files, text_copy(real ? real : path));
        TRY(config_read_text(reader, path, text));
    }
    return NULL;
}
