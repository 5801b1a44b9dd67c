#include "capture/epochs/coded_totals.h"

#include "bare/waits.h"
#include "capture/epochs/coding.h"

#define NODE_ROW(F) F(track) F(parent) F(function) F(calls) F(total_ns) F(open_tails)
#define RARE_ROW(F) F(track) F(function) F(calls) F(total_ns) F(self_ns)
#define WEIGHT_ROW(F) F(track) F(node) F(stack) F(samples) F(cpu_ns) F(blocked_ns) F(cut_samples)
#define AMOUNT_ROW(F) F(track) F(node) F(stack) F(name) F(total)
#define WORK_ROW(F) \
    F(track) F(function) F(kind) F(stack) F(flags) F(bytes) F(delayed_count) F(delay_ns)
#define WAITING_ROW(F) F(track) F(stack) F(kind) F(waker) F(count) F(waited_ns) F(unfinished_ns)
#define COUNTER_ROW(F) F(counter) F(track) F(count)
#define COUNTER_DOUBLES(F) F(min) F(max) F(weighted_sum) F(weight)

// Of a single duration, the sum says all.
static void put_durations(struct buffer *out, const struct durations *row)
{
    PUT_FIELD(count);
    PUT_FIELD(sum_ns);
    if (row->count < 2)
        return;
    PUT_FIELD(min_ns);
    PUT_FIELD(max_ns);
    buffer_varint(out, (uint64_t)row->sum_of_squares);
    buffer_varint(out, (uint64_t)(row->sum_of_squares >> 64));
}

static void get_durations(struct cursor *in, struct durations *row)
{
    GET_FIELD(count);
    GET_FIELD(sum_ns);
    row->min_ns = row->max_ns = row->sum_ns;
    row->sum_of_squares = (__uint128_t)row->sum_ns * row->sum_ns;
    if (row->count < 2)
        return;
    GET_FIELD(min_ns);
    GET_FIELD(max_ns);
    row->sum_of_squares = cursor_varint(in);
    row->sum_of_squares |= (__uint128_t)cursor_varint(in) << 64;
}

// Rows follow each other in about the order of their first use.
static void put_first(struct buffer *out, struct first_use first, struct first_use *before)
{
    put_time(out, first.ns, before->ns);
    put_time(out, first.serial, before->serial);
    *before = first;
}

static struct first_use get_first(struct cursor *in, struct first_use *before)
{
    before->ns = get_time(in, before->ns);
    before->serial = (uint32_t)get_time(in, before->serial);
    return *before;
}

void totals_encode(const struct totals *totals, struct buffer *out)
{
    struct first_use before = {0};
    buffer_varint(out, totals->nodes.count - 1);
    for (size_t id = 1; id < totals->nodes.count; id++) {
        const struct node_total *row = &totals->nodes.items[id];
        NODE_ROW(PUT_FIELD);
        put_durations(out, &row->durations);
        put_first(out, row->first, &before);
    }
    PUT_EACH (totals->rares) {
        RARE_ROW(PUT_FIELD);
        put_durations(out, &row->durations);
        put_first(out, row->first, &before);
    }
    PUT_EACH (totals->weights) {
        WEIGHT_ROW(PUT_FIELD);
        put_first(out, row->first, &before);
    }
    PUT_EACH (totals->amounts) {
        AMOUNT_ROW(PUT_FIELD);
        put_first(out, row->first, &before);
    }
    PUT_EACH (totals->works) {
        WORK_ROW(PUT_FIELD);
        put_durations(out, &row->durations);
        put_first(out, row->first, &before);
    }
    PUT_EACH (totals->waits) {
        WAITING_ROW(PUT_FIELD);
        put_first(out, row->first, &before);
    }
    PUT_EACH (totals->counters) {
        COUNTER_ROW(PUT_FIELD);
        COUNTER_DOUBLES(PUT_DOUBLE);
    }
}

void totals_decode(struct totals *totals, const struct catalog *catalog, struct cursor *in)
{
    totals_init(totals);
    struct first_use before = {0};
    uint32_t tracks = track_count(catalog), functions = function_count(catalog),
             stacks = stack_count(catalog);
    GET_EACH (totals->nodes) {
        NODE_ROW(GET_FIELD);
        get_durations(in, &row->durations);
        row->first = get_first(in, &before);
        require(in, row->track < tracks && row->parent < totals->nodes.count - 1 &&
                        row->function < functions);
    }
    size_t nodes = totals->nodes.count;
    GET_EACH (totals->rares) {
        RARE_ROW(GET_FIELD);
        get_durations(in, &row->durations);
        row->first = get_first(in, &before);
        require(in, row->track < tracks && row->function < functions);
    }
    GET_EACH (totals->weights) {
        WEIGHT_ROW(GET_FIELD);
        row->first = get_first(in, &before);
        require(in, row->track < tracks && row->node < nodes && row->stack < stacks);
    }
    GET_EACH (totals->amounts) {
        AMOUNT_ROW(GET_FIELD);
        row->first = get_first(in, &before);
        require(in, row->track < tracks && row->node < nodes && row->stack < stacks &&
                        row->name <= catalog->strings.texts.count);
    }
    GET_EACH (totals->works) {
        WORK_ROW(GET_FIELD);
        get_durations(in, &row->durations);
        row->first = get_first(in, &before);
        require(in, row->track < tracks && row->function < functions &&
                        row->kind < OPERATION_KINDS && row->stack < stacks);
    }
    GET_EACH (totals->waits) {
        WAITING_ROW(GET_FIELD);
        row->first = get_first(in, &before);
        row->kind = row->kind < WAIT_KIND_COUNT ? row->kind : WAIT_UNKNOWN;
        require(in, row->track < tracks && row->stack < stacks && row->waker < tracks);
    }
    GET_EACH (totals->counters) {
        COUNTER_ROW(GET_FIELD);
        COUNTER_DOUBLES(GET_DOUBLE);
        require(in, row->counter < counter_count(catalog) && row->track < tracks);
    }
}
