#include "arch/agent/references.h"

struct references references_at(uint64_t address, uint64_t offset_table)
{
    const uint8_t *at = (const uint8_t *)address;
    int32_t operand;
    __builtin_memcpy(&operand, at, sizeof operand);
    uint64_t value = (uint64_t)(int64_t)operand, relative = address + sizeof operand + value;
    bool is_jump = at[-1] == 0xe9 || (at[-2] == 0x0f && (at[-1] & 0xf0) == 0x80);
    // Position-independent code, other code, and the large code model.
    return (struct references){.data = {relative, value, offset_table + value},
                               .jump = is_jump ? relative : 0};
}
