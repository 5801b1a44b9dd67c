#include "arch/binary/encode.h"

#include "arch/cpu.h"

enum {
    PREFIX_FS = 0x64,
    PREFIX_GS = 0x65,
    PREFIX_ADDRESS_SIZE = 0x67, // a direct call ignores it
    PREFIX_REX = 0x40,          // with four bits of its own
    OPCODE_PUSH_CONSTANT = 0x68,
    OPCODE_NOP = 0x90,
    OPCODE_CALL = 0xe8,
    OPCODE_JUMP = 0xe9,
    OPCODE_INDIRECT = 0xff, // call, jump or push, as the middle bits of the ModRM byte say
    OPERATION_MASK = 0x38,
    OPERATION_CALL = 0x10,
    OPERATION_JUMP = 0x20,
    OPERATION_PUSH = 0x30,
    MODRM_RIP_RELATIVE = 0x05,
    MODRM_SIB_AND_OFFSET32 = 0x84,
    WORD_BYTES = 8,
};

#define EMIT(code, ...)                             \
    do {                                            \
        const uint8_t bytes_[] = {__VA_ARGS__};     \
        buffer_append(code, bytes_, sizeof bytes_); \
    } while (0)

// A displacement counts from the end of its instruction, which has `trailing` more bytes.
static struct displacement emit_displacement(struct buffer *code, unsigned trailing)
{
    uint32_t field = (uint32_t)code->count;
    buffer_fixed(code, 0, DISPLACEMENT_BYTES);
    return (struct displacement){.field = field, .origin = field + DISPLACEMENT_BYTES + trailing};
}

struct displacement encode_jump(struct buffer *code)
{
    EMIT(code, OPCODE_JUMP);
    return emit_displacement(code, 0);
}

struct displacement encode_jump_through(struct buffer *code)
{
    EMIT(code, OPCODE_INDIRECT, OPERATION_JUMP | MODRM_RIP_RELATIVE);
    return emit_displacement(code, 0);
}

struct displacement encode_branch(struct buffer *code, const struct instruction *branch)
{
    EMIT(code, 0x0f, (uint8_t)(0x80 | branch->condition)); // jcc rel32
    return emit_displacement(code, 0);
}

static struct displacement copy_from_byte(struct buffer *code,
                                          const struct instruction *instruction,
                                          const uint8_t *bytes, unsigned first)
{
    unsigned plain_end =
        instruction->displacement_bytes ? instruction->displacement_offset : instruction->length;
    buffer_append(code, bytes + first, plain_end - first);
    if (!instruction->displacement_bytes)
        return (struct displacement){0};
    unsigned trailing = instruction->length - plain_end - DISPLACEMENT_BYTES;
    struct displacement operand = emit_displacement(code, trailing);
    buffer_append(code, bytes + plain_end + DISPLACEMENT_BYTES, trailing);
    return operand;
}

struct displacement encode_copy(struct buffer *code, const struct instruction *instruction,
                                const uint8_t *bytes)
{
    return copy_from_byte(code, instruction, bytes, 0);
}

void encode_target_marker(struct buffer *code)
{
    EMIT(code, 0xf3, 0x0f, 0x1e, 0xfa); // endbr64
}

// Pushes where an indirect jump will go, although the stack pointer has stepped over the red zone.
static struct displacement emit_push_of_target(struct buffer *code, const struct instruction *jump,
                                               const uint8_t *bytes)
{
    const uint8_t *operand = bytes + jump->operand_offset;
    uint8_t rex = 0;
    for (const uint8_t *prefix = bytes; prefix + 1 < operand; prefix++) {
        rex = (*prefix & 0xf0) == PREFIX_REX ? *prefix : 0;
        if (rex || *prefix == PREFIX_FS || *prefix == PREFIX_GS || *prefix == PREFIX_ADDRESS_SIZE)
            EMIT(code, *prefix);
    }
    unsigned mode = *operand >> 6;
    bool is_based_on_rsp = mode != 3 && (*operand & 7) == 4 && (operand[1] & 7) == 4 && !(rex & 1);
    if (!is_based_on_rsp) {
        EMIT(code, OPCODE_INDIRECT, (uint8_t)((*operand & ~OPERATION_MASK) | OPERATION_PUSH));
        return copy_from_byte(code, jump, bytes, jump->operand_offset + 1u);
    }
    unsigned offset_bytes = mode == 2 ? 4 : mode;
    struct cursor in = cursor_over((struct bytes){operand + 2, offset_bytes});
    int64_t offset = sign_extend(cursor_fixed(&in, offset_bytes), 8 * offset_bytes);
    EMIT(code, OPCODE_INDIRECT, OPERATION_PUSH | MODRM_SIB_AND_OFFSET32, operand[1]);
    buffer_fixed(code, (uint64_t)(offset + CPU_RED_ZONE_BYTES), 4);
    return (struct displacement){0};
}

static void note_stack(struct encoded_probe *probe, const struct buffer *code, unsigned stack_bytes)
{
    probe->stack_changes[probe->stack_change_count].offset = (uint32_t)code->count;
    probe->stack_changes[probe->stack_change_count++].stack_bytes = stack_bytes;
}

// The stack is as agent/probes.S expects it. No instruction here changes the flags.
struct encoded_probe encode_probe(struct buffer *code, const struct instruction *jump,
                                  const uint8_t *jump_bytes)
{
    if (code->count % 2) // the switch is changed with one store
        EMIT(code, OPCODE_NOP);
    struct encoded_probe probe = {.start = (uint32_t)code->count};
    unsigned pushed = CPU_RED_ZONE_BYTES;
    EMIT(code, X86_SHORT_JUMP, 0);
    EMIT(code, 0x48, 0x8d, 0x64, 0x24, 0x80); // lea -128(%rsp), %rsp
    note_stack(&probe, code, pushed);
    if (jump) {
        probe.operand = emit_push_of_target(code, jump, jump_bytes);
        note_stack(&probe, code, pushed += WORD_BYTES);
    }
    probe.tag_field = (uint32_t)code->count + 1;
    EMIT(code, OPCODE_PUSH_CONSTANT, 0, 0, 0, 0);
    note_stack(&probe, code, pushed += WORD_BYTES);
    EMIT(code, OPCODE_INDIRECT, OPERATION_CALL | MODRM_RIP_RELATIVE);
    probe.routine = emit_displacement(code, 0);
    EMIT(code, 0x48, 0x8d, 0xa4, 0x24, (uint8_t)pushed, 0, 0, 0); // lea pushed(%rsp), %rsp
    code->items[probe.start + 1] = (uint8_t)(code->count - probe.start - SHORT_JUMP_BYTES);
    return probe;
}

static struct encoded_site ending_in_displacement(struct encoded_site site, uint64_t target)
{
    uint8_t *field = site.bytes + site.size;
    site.size += DISPLACEMENT_BYTES;
    site.ends_in_displacement = true;
    fixed_write(field, target - (site.address + site.size), DISPLACEMENT_BYTES);
    return site;
}

struct encoded_site encode_long_jump_at(uint64_t address, uint64_t target)
{
    return ending_in_displacement(
        (struct encoded_site){.address = address, .size = 1, .bytes = {OPCODE_JUMP}}, target);
}

struct encoded_site encode_short_jump_at(uint64_t address, uint64_t target)
{
    return (struct encoded_site){
        .address = address,
        .size = SHORT_JUMP_BYTES,
        .bytes = {X86_SHORT_JUMP, (uint8_t)(target - address - SHORT_JUMP_BYTES)}};
}

struct encoded_site encode_redirection(const struct instruction *instruction, uint64_t target)
{
    // call *slot(%rip) becomes a direct call of the same length.
    struct encoded_site padded_call = {
        .address = instruction->address, .size = 2, .bytes = {PREFIX_ADDRESS_SIZE, OPCODE_CALL}};
    struct encoded_site field_only = {.address =
                                          instruction->address + instruction->displacement_offset};
    return ending_in_displacement(
        instruction->flow == FLOW_INDIRECT_CALL ? padded_call : field_only, target);
}
