#include "recorder/probes/hook_requests.h"

#include "arch/binary/decode.h"
#include "bare/hook_name.h"
#include "bare/text.h"
#include "binary/elf/elf_dynamic.h"
#include "binary/planner/hidden_hooks.h"
#include "capture/facts.h"
#include "wire/session.h"

hook_request_vec hook_requests_read(struct bytes text, const struct elf_image *image)
{
    hook_request_vec hooks = {0};
    const char *last_unless = ""; // neighbours mostly have the same
    uint64_t unless_address = 0;
    for (struct cursor in = cursor_over(text); cursor_left(&in);) {
        const char *use = cursor_string(&in), *name = cursor_string(&in),
                   *unless = cursor_string(&in);
        bool may_be_hidden = text_after(use, HOOK_HIDDEN);
        use = may_be_hidden ? text_after(use, HOOK_HIDDEN) : use;
        if (*unless && !text_equal(unless, last_unless)) {
            elf_find_exports(image, &unless, 1, &unless_address);
            last_unless = unless;
        }
        VEC_PUSH(hooks, {.name = *unless && unless_address ? "" : name,
                         .replace = !text_equal(use, HOOK_LOCATE),
                         .reports = text_equal(use, HOOK_REPORT),
                         .is_optional = text_equal(use, HOOK_TRY),
                         .may_be_hidden = may_be_hidden});
    }
    return hooks;
}

bool hook_requests_find_any(const hook_request_vec *hooks, const struct elf_image *image)
{
    text_vec names = {0};
    VEC_EACH (hook, *hooks)
        VEC_PUSH(names, text_copy_part(hook->name, (size_t)(strchrnul(hook->name, HOOK_TEXT_MARK) -
                                                            hook->name)));
    SCOPED_MEMORY uint64_t *addresses = NEW_ARRAY(uint64_t, names.count);
    elf_find_exports(image, (const char *const *)names.items, names.count, addresses);
    hooks_find_hidden(image, hooks->items, hooks->count, addresses);
    bool found = false;
    for (size_t i = 0; i < names.count; i++) {
        found |= addresses[i] != 0;
        free(names.items[i]);
    }
    VEC_FREE(names);
    return found;
}

// Of several names for one function, only the first gets the hook.
static bool is_hooked(const struct plan *plan, uint64_t address)
{
    const struct plan_hook *answers = plan_items(plan, PLAN_HOOKS);
    for (size_t i = 0; i < plan_count(plan, PLAN_HOOKS); i++)
        if (answers[i].address == address && answers[i].slot_offset)
            return true;
    return false;
}

// The function that this one is only a jump to, or else itself.
static uint64_t jump_target(const struct elf_image *image, uint64_t function)
{
    struct instruction code;
    for (uint64_t at = function; instruction_decode(elf_bytes_at(image, at), at, &code);
         at = instruction_end(&code))
        if (!code.is_target_marker)
            return code.flow == FLOW_JUMP ? code.target : function;
    return function;
}

void hook_requests_note_missed(struct catalog *catalog, const hook_request_vec *hooks,
                               const struct plan *plan, const struct elf_image *image,
                               const char *module_name)
{
    const struct plan_hook *answers = plan_items(plan, PLAN_HOOKS);
    SCOPED_BUFFER(names);
    for (size_t i = 0; i < MIN(hooks->count, plan_count(plan, PLAN_HOOKS)); i++) {
        if (!answers[i].address || !hooks->items[i].replace || hooks->items[i].is_optional ||
            is_hooked(plan, answers[i].address) ||
            is_hooked(plan, jump_target(image, answers[i].address)))
            continue;
        fact_increase(catalog, FACT_HOOKS_MISSED, 1);
        buffer_print(&names, names.count ? ", %s" : "%s", hooks->items[i].name);
    }
    if (names.count)
        catalog_note(
            catalog,
            "calls to these functions of %s are not seen, since they cannot be hooked: %.*s",
            module_name, (int)names.count, (const char *)names.items);
}
