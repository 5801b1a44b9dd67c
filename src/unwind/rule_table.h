// Unwind rules that the agent cannot find in a module's memory, such as those of .debug_frame. The
// recorder makes the table, and it holds no address of a process. Every read stays inside `size`.
#pragma once
#include "unwind/eh_frame.h"

struct rule_range {
    uint64_t start; // in the file's own numbering
    uint32_t size;
    uint32_t program, program_size; // call frame instructions, by their offset in the table
    uint32_t initial_program;
    uint16_t initial_program_size;
    uint16_t code_scale;
    int16_t data_scale;
    bool is_signal_frame;
};

struct rule_table {
    uint64_t size; // with the ranges, and the instructions behind them
    uint64_t count;
    struct rule_range ranges[]; // sorted
};

bool rule_table_find(const struct rule_table *table, uint64_t bias, uint64_t pc, struct fde *fde);
