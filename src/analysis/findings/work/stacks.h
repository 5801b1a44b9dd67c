// Reads from a stack what kind of work it is, and where the user can change it.
#pragma once
#include "analysis/findings/work/work.h"

struct stack_reader {
    struct work *work;
    id_vec frames;
};

// A row without times.
struct work_row stack_reader_row(struct stack_reader *reader, const struct activity *activity);
