// Draws a program's scaling as SVG: its speed-up beside the ideal one, and where the rest went.
#pragma once
#include <stdio.h>

#include "analysis/scaling/scaling.h"

void scaling_plot_write(FILE *out, const struct scaling *scaling);
