#include "sources/io/call.h"

static arena_ref function_name(struct io_function *function)
{
    return cached_name_get(&function->hook->cached_name, NAME_IO, function->name,
                           function->hook->address);
}

void io_function_prepare(struct io_function *function)
{
    function->unsliced = tally_for(TALLY_CALLS, function_name(function), 0);
    STORE(function->generation, agent.generation);
}

void io_slice_open(const struct io_call *call, const struct wire_tally *file,
                   struct arguments *arguments)
{
    arguments->count = 0;
    arguments_add(arguments, 0, ARGUMENT_TICKS, call->time.end_ticks - call->time.start_ticks);
    if (file)
        ADD_ARGUMENT(arguments, ARG_PATH, ARGUMENT_NAME, file->key.name);
}

void io_slice_end(const struct io_call *call, struct arguments *arguments)
{
    ADD_ARGUMENT(arguments, ARG_RESULT, ARGUMENT_INT, call->result);
    if (call->error)
        ADD_ARGUMENT(arguments, "errno", ARGUMENT_INT, call->error);
    emit_at(call->thread, RECORD_WHOLE, function_name(call->function), arguments,
            call->time.start_ticks);
}
