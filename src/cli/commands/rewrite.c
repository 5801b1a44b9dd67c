#include "cli/commands.h"
#include "cli/dry_run.h"
#include "launch/rewrite_file.h"

struct error *command_rewrite(struct invocation *invocation)
{
    struct settings *settings = &invocation->settings;
    if (invocation->line.operands.count != 1)
        return error_usage("name one binary: kymo rewrite -o OUTPUT [OPTIONS] -- BINARY");
    SCOPED(elf_image_close) struct elf_image image;
    TRY(rewrite_file_open(&image, invocation->line.operands.items[0]));
    if (settings->dry_run) {
        SETTINGS_SET(settings, instrument, true);
        return dry_run_print(settings, image.path, false);
    }
    if (!*settings->output)
        return error_usage("name the new file with -o");
    return rewrite_file_write(settings, &image, NULL);
}
