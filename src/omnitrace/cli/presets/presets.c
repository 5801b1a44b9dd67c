#include "omnitrace/cli/presets/presets.h"

#include <unistd.h>

#include "base/files.h"
#include "base/spelling.h"
#include "launch/installation.h"
#include "omnitrace/cli/config.h"

#define ENDING ".json"
#define INSTALLED_FOLDER "share/rocprofiler-systems/presets"

#define PRESET_ROW(...) {__VA_ARGS__},
static const struct {
    const char *name, *category, *description, *settings;
} built_in[] = {BUILT_IN_PRESETS(PRESET_ROW)};

void preset_free(struct preset *preset)
{
    free(preset->name);
    free(preset->category);
    free(preset->description);
    omni_settings_free(&preset->settings);
}

// The files in the folders of presets. Of two with one name, the first counts.
static text_vec preset_files(const struct omni_invocation *invocation)
{
    const char *by_flag = invocation->settings.values[OMNI_PRESET_DIR],
               *named = by_flag ? by_flag : getenv("ROCPROFSYS_PRESET_DIR"),
               *rocm = getenv("ROCM_PATH");
    SCOPED_MEMORY char *prefix = installation_prefix(),
                       *own = text_format("%s/" INSTALLED_FOLDER, prefix),
                       *of_rocm = rocm ? text_format("%s/" INSTALLED_FOLDER, rocm) : NULL;
    const char *const folders[] = {named, own, of_rocm};
    text_vec files = {0};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        SCOPED(text_vec_free)
        text_vec paths = folders[i] && *folders[i] ? folder_list(folders[i]) : (text_vec){0};
        VEC_EACH (path, paths)
            if (text_ends_with(*path, ENDING) && !text_ends_with(*path, "/schema" ENDING))
                VEC_PUSH(files, text_copy(*path));
    }
    return files;
}

static char *name_of_file(const char *path)
{
    return text_copy_part(text_base_name(path), strlen(text_base_name(path)) - strlen(ENDING));
}

static text_vec preset_names(const struct omni_invocation *invocation)
{
    text_vec names = {0};
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        VEC_PUSH(names, text_copy(built_in[i].name));
    SCOPED(text_vec_free) text_vec files = preset_files(invocation);
    VEC_EACH (file, files) {
        SCOPED_MEMORY char *name = name_of_file(*file);
        bool is_known = false;
        VEC_EACH (known, names)
            is_known |= text_equal(*known, name);
        if (!is_known)
            VEC_PUSH(names, text_copy(name));
    }
    return names;
}

static struct error *load_built_in(struct preset *preset, size_t index)
{
    preset->category = text_copy(built_in[index].category);
    preset->description = text_copy(built_in[index].description);
    SCOPED(text_vec_free) text_vec assignments = omni_split(built_in[index].settings, " ");
    VEC_EACH (assignment, assignments) {
        char *value = *assignment;
        const char *name = strsep(&value, "=");
        TRY(config_assign(&preset->settings, config_key(name), value));
    }
    return NULL;
}

struct error *preset_load(struct preset *preset, struct omni_invocation *invocation,
                          const char *name)
{
    *preset = (struct preset){.name = text_copy(name),
                              .settings = {.product = invocation->settings.product}};
    if (strchr(name, '/') || text_ends_with(name, ENDING))
        return preset_file_read(preset, invocation, name);
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        if (text_equal(name, built_in[i].name))
            return load_built_in(preset, i);
    SCOPED(text_vec_free)
    text_vec files = preset_files(invocation), names = preset_names(invocation);
    VEC_EACH (file, files) {
        SCOPED_MEMORY char *own = name_of_file(*file);
        if (text_equal(own, name))
            return preset_file_read(preset, invocation, *file);
    }
    struct nearest nearest = {.typed = name};
    VEC_EACH (known, names)
        nearest_consider(&nearest, *known);
    return error_unknown("preset", &nearest, "--list-presets lists them");
}

void presets_print_list(struct omni_invocation *invocation)
{
    SCOPED(text_vec_free) text_vec names = preset_names(invocation);
    SCOPED_MEMORY char *category = text_copy("");
    puts("Available Presets:");
    VEC_EACH (name, names) {
        SCOPED(preset_free) struct preset preset;
        struct error *error = preset_load(&preset, invocation, *name);
        if (error) {
            omni_warn(invocation, "%s", error->message);
            error_free(error);
            continue;
        }
        if (!text_equal(category, preset.category)) {
            free(EXCHANGE(category, text_copy(preset.category)));
            printf("\n%s:\n", category);
        }
        printf("  %-18s %s\n", *name, preset.description);
    }
    const char *product = invocation->settings.product->name;
    printf("\nUsage: %s-%s --preset=<name> -- COMMAND...\n       %s-%s --explain=<name>\n", product,
           invocation->tool, product, invocation->tool);
}

struct error *preset_explain(struct omni_invocation *invocation, const char *name)
{
    SCOPED(preset_free) struct preset preset;
    TRY(preset_load(&preset, invocation, name));
    printf("Preset: %s\nDescription: %s\nCategory:    %s\n\nEnvironment Variables:\n", preset.name,
           preset.description, preset.category);
    for (enum omni_key key = 0; key < OMNI_KEYS; key++)
        if (preset.settings.values[key])
            printf("  %s%s = %s\n", preset.settings.product->prefix,
                   omni_name(&preset.settings, key), preset.settings.values[key]);
    printf("\nUsage: %s-%s --preset=%s -- COMMAND...\n", preset.settings.product->name,
           invocation->tool, name);
    return NULL;
}
