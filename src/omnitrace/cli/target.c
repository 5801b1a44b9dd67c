#include "omnitrace/cli/target.h"

#include "bare/text.h"
#include "base/files.h"
#include "binary/elf/elf_dynamic.h"
#include "binary/rewrite/rewrite.h"
#include "launch/libraries.h"

struct imports {
    struct target *target;
    const char *user_prefix;
    bool starts, stops;
};

static void take_import(void *context, const struct relocation *relocation)
{
    struct imports *imports = context;
    const char *call =
        relocation->address ? NULL : text_after(relocation->symbol, imports->user_prefix);
    imports->target->uses_barriers |= text_equal(relocation->symbol, "pthread_barrier_wait");
    imports->target->uses_user_library |= call != NULL;
    imports->starts |= call && text_after(call, "start_");
    imports->stops |= call && text_after(call, "stop_");
}

void target_inspect(struct target *target, const char *command, const struct omni_product *product)
{
    *target = (struct target){0};
    SCOPED_MEMORY char *path = path_search(command),
                       *user_prefix = text_format("%s_user_", product->data_key);
    SCOPED(elf_image_close) struct elf_image image;
    struct error *error = elf_image_open(&image, path ? path : command);
    SCOPED(text_vec_free)
    text_vec libraries =
        !error && elf_segment(&image, PT_INTERP) ? libraries_of(image.path) : (text_vec){0};
    SCOPED_BUFFER(built_in);
    VEC_EACH (library_path, libraries) {
        SCOPED(elf_image_close) struct elf_image library;
        error_free(elf_image_open(&library, *library_path));
        buffer_print(&built_in, "%s", rewritten_defaults(&library));
    }
    struct imports imports = {.target = target, .user_prefix = user_prefix};
    if (!error)
        elf_each_relocation(&image, take_import, &imports);
    target->switches_tracing = imports.starts && imports.stops;
    target->built_in =
        text_format("%s%s", buffer_text(&built_in), error ? "" : rewritten_defaults(&image));
    error_free(error);
}

void target_free(struct target *target)
{
    free(target->built_in);
}
