// Finds and parses the entries of .eh_frame and .debug_frame. Every read stays inside `memory`.
#pragma once
#include "bare/cursor.h"

// The segment that holds a module's unwind tables, here or in a copy of the file.
struct eh_frame {
    struct bytes memory;
    uint64_t address;        // of `memory` in the program, or in the file's own numbering
    uint64_t header_address; // of .eh_frame_hdr; 0 if there is none
    bool is_debug_frame;     // then `memory` is the section, and `address` is 0
};

// One address range, with what its CIE adds.
struct fde {
    uint64_t start, end;
    uint64_t lsda_address; // the table of landing pads; 0 if none
    uint64_t code_scale;
    int64_t data_scale;
    struct bytes initial_program, program;
    uint8_t pointer_encoding;
    bool is_signal_frame;
};

#define EH_POINTER_OMITTED 0xff

// A cursor from `address` to the end of the segment; failed if the address is outside.
struct cursor eh_frame_cursor(const struct eh_frame *tables, uint64_t address);
uint64_t eh_frame_pointer(const struct eh_frame *tables, struct cursor *in, uint8_t encoding);

// Only tables with an index can be searched.
bool eh_frame_is_indexed(const struct eh_frame *tables);
bool eh_frame_find(const struct eh_frame *tables, uint64_t pc, struct fde *fde);

// Reads the first FDE at or after `*address`, and moves that on. False at the end of the section.
bool eh_frame_next(const struct eh_frame *tables, uint64_t *address, struct fde *fde);
// Where .eh_frame begins according to its header; 0 if unknown.
uint64_t eh_frame_start(const struct eh_frame *tables);
