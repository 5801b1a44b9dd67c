#include "arch/binary/decode.h"

#include <Zydis/Zydis.h>

#include "base/alloc.h"

static enum flow flow_of(const ZydisDecodedInstruction *decoded)
{
    bool direct = decoded->raw.imm[0].is_relative;
    bool far = decoded->opcode == 0xff && decoded->raw.modrm.reg % 2;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return direct ? FLOW_CALL : far ? FLOW_SYSTEM : FLOW_INDIRECT_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return direct ? FLOW_JUMP : far ? FLOW_TRAP : FLOW_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_RET:
        return decoded->opcode == 0xc3 || decoded->opcode == 0xc2 ? FLOW_RETURN : FLOW_TRAP;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return FLOW_TRAP;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT3:
        return FLOW_SYSTEM;
    default:
        if (!direct)
            return FLOW_NEXT;
        return (decoded->opcode & 0xf0) ==
                       (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F ? 0x80 : 0x70)
                   ? FLOW_BRANCH
                   : FLOW_SHORT_BRANCH;
    }
}

static void find_effect(const ZydisDecodedInstruction *decoded, struct instruction *instruction)
{
    uint8_t in_reg = (uint8_t)(decoded->raw.modrm.reg | decoded->raw.rex.R << 3);
    uint8_t in_rm = decoded->raw.modrm.mod == 3
                        ? (uint8_t)(decoded->raw.modrm.rm | decoded->raw.rex.B << 3)
                        : NO_REGISTER;
    bool has_index = decoded->attributes & ZYDIS_ATTRIB_HAS_SIB;
    instruction->base_register =
        has_index ? (uint8_t)(decoded->raw.sib.base | decoded->raw.rex.B << 3) : NO_REGISTER;
    instruction->result_register = in_reg;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_LEA:
        instruction->effect = instruction->displacement_bytes ? EFFECT_ADDRESS : EFFECT_SUM;
        break;
    case ZYDIS_MNEMONIC_MOVSXD:
        instruction->effect = has_index ? EFFECT_TABLE_ENTRY : EFFECT_LOAD;
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        instruction->effect = EFFECT_SUM;
        // Opcodes 03 and 2b write the first operand, 05 and 2d the accumulator, the rest the
        // second.
        if (decoded->opcode >= 0x80 || decoded->opcode % 8 != 3)
            instruction->result_register =
                decoded->opcode < 0x80 && decoded->opcode % 8 == 5 ? 0 : in_rm;
        break;
    case ZYDIS_MNEMONIC_MOV:
        instruction->effect =
            decoded->opcode == 0x8b || decoded->opcode == 0x89 ? EFFECT_LOAD : EFFECT_OTHER;
        instruction->result_register = decoded->opcode == 0x8b   ? in_reg
                                       : decoded->opcode == 0x89 ? in_rm
                                                                 : NO_REGISTER;
        break;
    case ZYDIS_MNEMONIC_JMP:
        instruction->result_register = in_rm;
        break;
    default:
        instruction->result_register = NO_REGISTER;
    }
}

// For an instruction that has a displacement.
static bool can_redirect(const struct instruction *instruction)
{
    enum flow flow = instruction->flow;
    // Without prefixes, call *slot(%rip) is as long as the direct call that replaces it.
    bool is_plain_indirect_call = flow == FLOW_INDIRECT_CALL && instruction->length == 6;
    return instruction->displacement_bytes == 4 && (flow == FLOW_CALL || flow == FLOW_BRANCH ||
                                                    flow == FLOW_JUMP || is_plain_indirect_call);
}

bool instruction_decode(struct bytes code, uint64_t address, struct instruction *instruction)
{
    static __thread ZydisDecoder decoder;
    static __thread bool ready;
    if (UNLIKELY(!ready)) {
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
        ready = true;
    }
    ZydisDecodedInstruction decoded;
    if (!code.size || !ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code.data,
                                                                  code.size, &decoded)))
        return false;

    *instruction = (struct instruction){
        .address = address,
        .length = decoded.length,
        .flow = (uint8_t)flow_of(&decoded),
        .operand_offset = decoded.raw.modrm.offset,
        .condition = decoded.opcode & 0x0f,
        .is_padding =
            decoded.mnemonic == ZYDIS_MNEMONIC_NOP || decoded.mnemonic == ZYDIS_MNEMONIC_INT3,
        .is_target_marker = decoded.mnemonic == ZYDIS_MNEMONIC_ENDBR64,
    };
    if (decoded.raw.imm[0].is_relative) {
        instruction->displacement_offset = decoded.raw.imm[0].offset;
        instruction->displacement_bytes = decoded.raw.imm[0].size / 8;
        instruction->target = address + decoded.length + decoded.raw.imm[0].value.u;
        instruction->can_redirect = can_redirect(instruction);
        return true;
    }
    if (decoded.raw.disp.size == 32 && decoded.raw.modrm.mod == 0 && decoded.raw.modrm.rm == 5) {
        instruction->displacement_offset = decoded.raw.disp.offset;
        instruction->displacement_bytes = 4;
        instruction->target = address + decoded.length + (uint64_t)decoded.raw.disp.value;
        instruction->can_redirect = can_redirect(instruction);
    } else if (decoded.raw.disp.size >= 32) {
        instruction->constants[0] = (uint64_t)decoded.raw.disp.value;
    }
    if (decoded.raw.imm[0].size >= 32)
        instruction->constants[1] = decoded.raw.imm[0].value.u;
    find_effect(&decoded, instruction);
    return true;
}

char *instruction_text(struct bytes code, uint64_t address)
{
    ZydisDisassembledInstruction decoded;
    return text_copy(ZYAN_SUCCESS(ZydisDisassembleATT(ZYDIS_MACHINE_MODE_LONG_64, address,
                                                      code.data, code.size, &decoded))
                         ? decoded.text
                         : "");
}

// An address is four bytes, absolute or counted from their end.
bool code_may_take_address(struct bytes code, uint64_t address, uint64_t target)
{
    uint32_t field;
    for (size_t end = sizeof field; end <= code.size; end++) {
        memcpy(&field, code.data + end - sizeof field, sizeof field);
        if (field == target || field == (uint32_t)(target - address - end))
            return true;
    }
    return false;
}
