#include "unwind/mixed_stack.h"

size_t mixed_stack_place(const struct mixed_stack *stack, size_t from, uint64_t address)
{
    for (size_t i = from; i + 1 < stack->count; i++)
        if (address >= stack->stack_pointers[i] && address < stack->stack_pointers[i + 1])
            return i;
    return stack->is_complete ? from : stack->count;
}

void mixed_stack_insert(struct mixed_stack *stack, size_t index, struct inserted_frame frame)
{
    if (stack->inserted_count == stack->capacity)
        return;
    for (size_t i = index; i < stack->inserted_count; i++) {
        struct inserted_frame displaced = stack->inserted[i];
        stack->inserted[i] = frame;
        frame = displaced;
    }
    stack->inserted[stack->inserted_count++] = frame;
}

void mixed_stack_add_labels(struct mixed_stack *stack, const struct stack_labels *labels)
{
    size_t place = 0, index = 0;
    for (size_t i = MIN(labels->count, MAX_STACK_LABELS); i--;) {
        place = mixed_stack_place(stack, place, labels->labels[i].address);
        while (index < stack->inserted_count && stack->inserted[index].place < place)
            index++;
        mixed_stack_insert(stack, index,
                           (struct inserted_frame){.word = labels->labels[i].word, .place = place});
        index = MIN(index + 1, stack->inserted_count);
    }
}

void mixed_stack_join(struct mixed_stack *stack)
{
    size_t natives = stack->count, left = stack->inserted_count;
    stack->count += left;
    stack->inserted_count = 0;
    while (left) {
        size_t to = natives + left - 1;
        stack->words[to] = natives > stack->inserted[left - 1].place ? stack->words[--natives]
                                                                     : stack->inserted[--left].word;
    }
}
