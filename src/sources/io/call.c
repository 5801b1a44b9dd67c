#include "sources/io/call.h"

#include "sources/io/kernel_io.h"

static arena_ref function_name(struct io_function *function)
{
    return cached_name_get(&function->hook->cached_name, NAME_IO, function->name,
                           function->hook->address);
}

bool io_slice_begin(const struct io_call *call, const struct wire_tally *file,
                    struct arguments *arguments)
{
    struct io_function *function = call->function;
    uint64_t ticks = call->time.end_ticks - call->time.start_ticks;
    *has_made_io_call(call->thread) = true;
    // A call that lasts as long as that is within the overhead cap by itself.
    if (ticks < slice_period_ticks() && !slice_is_affordable(call->thread, call->time.end_ticks)) {
        if (LOAD(function->generation) != agent.generation) {
            function->unsliced = tally_for(TALLY_CALLS, function_name(function), 0);
            STORE(function->generation, agent.generation);
        }
        tally_count(function->unsliced, CALLS_TIME, ticks);
        tally_add(function->unsliced, CALLS_COUNT, 1);
        return false;
    }
    arguments->count = 0;
    arguments_add(arguments, 0, ARGUMENT_TICKS, ticks);
    if (file)
        ADD_ARGUMENT(arguments, ARG_PATH, ARGUMENT_NAME, file->key.name);
    return true;
}

void io_slice_end(const struct io_call *call, struct arguments *arguments)
{
    ADD_ARGUMENT(arguments, ARG_RESULT, ARGUMENT_INT, call->result);
    if (call->error)
        ADD_ARGUMENT(arguments, "errno", ARGUMENT_INT, call->error);
    emit_at(call->thread, RECORD_WHOLE, function_name(call->function), arguments,
            call->time.start_ticks);
}
