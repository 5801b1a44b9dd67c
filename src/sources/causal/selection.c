#include "sources/causal/selection.h"

#include "agent/patching/modules.h"
#include "wire/named_frame.h"
#include "wire/sources/python_selection.h"

static bool is_selected(const struct causal_page *page, uint64_t address)
{
    uint32_t low = 0, high = MIN(LOAD(page->range_count), MAX_SELECTED_RANGES);
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (page->ranges[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address < page->ranges[low - 1].end;
}

static bool holds_address(const struct causal_page *page, struct walked_stack stack, uint32_t file)
{
    const struct module_table *modules = modules_acquire();
    bool holds = false;
    for (size_t i = 0; i < stack.count && !holds; i++) {
        const struct module *module = module_table_find(modules, stack.addresses[i]);
        holds = module && module->identity.file == file &&
                is_selected(page, stack.addresses[i] - module->identity.bias);
    }
    modules_release();
    return holds;
}

static const char *field_end(const char *field, const char *end)
{
    while (field < end && *field != *NAME_SEPARATOR)
        field++;
    return field;
}

// 0 unless the word is a Python frame. Its name has the function's, the module's and the file's.
static uint64_t key_of_frame(uint64_t word, bool is_of_line)
{
    arena_ref ref = frame_is_named(word) ? named_frame_name(word) : 0;
    const struct wire_name *name = arena_at(&agent.session->arena, ref, sizeof *name);
    size_t size = name && name->category == NAME_PYTHON ? name->size : 0;
    if (!size || !arena_at(&agent.session->arena, ref, sizeof *name + size))
        return 0;
    const char *end = name->text + size, *function_end = field_end(name->text, end),
               *file = MIN(field_end(function_end + 1, end) + 1, end);
    return python_key(file, (size_t)(field_end(file, end) - file),
                      is_of_line ? named_frame_line(word)
                                 : hash_bytes(name->text, (size_t)(function_end - name->text)));
}

static bool holds_python(const struct causal_page *page, struct walked_stack stack, bool by_line)
{
    for (size_t i = 0; i < stack.count; i++)
        if (is_selected(page, key_of_frame(stack.addresses[i], by_line)))
            return true;
    return false;
}

bool selection_holds(struct causal_page *page, struct walked_stack stack)
{
    uint32_t file = LOAD(page->file);
    bool holds = file == SELECTS_PYTHON_FUNCTION || file == SELECTS_PYTHON_LINE
                     ? holds_python(page, stack, file == SELECTS_PYTHON_LINE)
                     : holds_address(page, stack, file);
    if (holds)
        FETCH_ADD(page->selected_samples, 1);
    return holds;
}
