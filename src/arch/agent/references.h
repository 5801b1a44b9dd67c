// Guesses what code refers to without decoding it, for a search that tries every byte.
#pragma once
#include "bare/compiler.h"

// How many bytes before and after a place are read.
#define REFERENCE_MARGIN_BYTES 4u

// What an operand would name if it began at some place. Most guesses are nonsense.
struct references {
    uint64_t data[3];
    uint64_t jump; // 0 if no jump comes before it
};

// `offset_table` is the address of the module's global offset table.
struct references references_at(uint64_t address, uint64_t offset_table);
