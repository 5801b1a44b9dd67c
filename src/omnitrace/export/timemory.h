// `kymo export --format timemory`: the profiles of every source, in one JSON file.
#pragma once
#include "export/exporters.h"

extern const struct exporter timemory_exporter;
