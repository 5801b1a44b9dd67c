// Adds to a catalogue what takes DWARF: the labels of loops, and the lines of what is counted.
#pragma once
#include "binary/catalogue.h"
#include "binary/source_map.h"

// `sources` may be NULL.
void subjects_label_loops(struct catalogue *catalogue, struct source_map *sources);
void subjects_list_lines(struct catalogue *catalogue, struct source_map *sources);
