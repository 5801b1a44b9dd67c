#include "arch/binary/go_frames.h"

#include <dwarf.h>

#include "arch/frames.h"

// Where they are saved, in words below the CFA.
enum { RETURN_ADDRESS_WORD = 1, FRAME_POINTER_WORD = 2 };

static const uint8_t at_entry[] = {DW_CFA_def_cfa, REGISTER_SP, CALL_PUSHED_BYTES,
                                   DW_CFA_offset | REGISTER_PC, RETURN_ADDRESS_WORD};
const struct bytes go_cfi_at_entry = {at_entry, sizeof at_entry};

// As an expression, so that the caller's frame may lie at a lower address.
static const uint8_t by_frame_pointer[] = {DW_CFA_def_cfa_expression,   2,
                                           DW_OP_breg0 + REGISTER_FP,   sizeof(struct frame_record),
                                           DW_CFA_offset | REGISTER_FP, FRAME_POINTER_WORD};
const struct bytes go_cfi_by_frame_pointer = {by_frame_pointer, sizeof by_frame_pointer};

void go_cfi_write_frame(struct buffer *out, uint64_t frame_bytes)
{
    buffer_fixed(out, DW_CFA_def_cfa_offset, 1);
    buffer_varint(out, frame_bytes + CALL_PUSHED_BYTES);
    // A function with a frame keeps its caller's frame pointer at the top of it.
    buffer_fixed(out, (frame_bytes ? DW_CFA_offset : DW_CFA_restore) | REGISTER_FP, 1);
    if (frame_bytes)
        buffer_varint(out, FRAME_POINTER_WORD);
}
