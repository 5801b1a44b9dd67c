#include "capture/recorded_settings.h"

#include "capture/facts.h"
#include "settings/sources.h"

void recorded_settings_load(const struct catalog *catalog, struct settings *settings)
{
    settings_init(settings);
    error_free(settings_load_text(settings, fact_text(catalog, FACT_SETTINGS), "the capture"));
}
