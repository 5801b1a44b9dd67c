// Jupyter's kernel names a cell's file by a hash of its text, which tells a user nothing. IPython
// keeps that text in a global whose name has the cell's number.
#pragma once
#include "unwind/python/layout.h"

// The number of the cell that `file` stands for, or 0.
uint32_t python_cell_number(const struct python_layout *layout, struct python_memory *memory,
                            uint64_t globals, const char *file);
