// What kymo's own commands make of a finished run: the files beside the capture, and the summary.
#pragma once
#include "launch/launch.h"

extern const struct result_handler summary_and_exports;
