#include "wire/record.h"

#include "unit.h"

#define LARGEST_ID ((arena_ref)(ARENA_MAX_BYTES / ARENA_UNIT_BYTES - 1))
#define TICKS UINT64_C(0x1234fedcba987654)

// Kinds that do not exist yet included.
TEST(every_kind_keeps_its_id_size_and_time)
{
    for (uint32_t kind = RECORD_BEGIN; kind <= RECORD_KIND_ESCAPE + UINT16_MAX; kind++) {
        struct record record = record_make(kind, LARGEST_ID, UINT32_MAX, TICKS);
        assert_int_equal(record_kind(&record), kind);
        assert_int_equal(record_id(&record), LARGEST_ID);
        assert_int_equal(record_payload_bytes(&record), UINT32_MAX);
        assert_int_equal(record_ticks(&record, TICKS + 5), TICKS);
    }
}

TEST(a_bare_record_is_one_with_no_payload)
{
    for (uint32_t kind = RECORD_BEGIN; kind <= RECORD_KIND_ESCAPE + UINT16_MAX; kind++) {
        _Alignas(uint64_t) struct record stored = {0},
                                         made = record_make(kind, LARGEST_ID, 0, TICKS);
        record_store_bare(&stored, kind, LARGEST_ID, TICKS);
        assert_memory_equal(&stored, &made, sizeof made);
        assert_int_equal(record_is_bare_region(&made), kind == RECORD_BEGIN || kind == RECORD_END);
    }
}

TEST(an_address_is_not_taken_for_a_kind)
{
    for (enum record_kind kind = RECORD_PROBE; kind <= RECORD_TAIL_TARGET; kind++) {
        struct record record = record_make(kind, 7, RECORD_FIELD_MASK, TICKS);
        assert_int_equal(record_kind(&record), kind);
        assert_int_equal(record_address(&record), RECORD_FIELD_MASK);
    }
}

RUN_TESTS(CASE(every_kind_keeps_its_id_size_and_time), CASE(a_bare_record_is_one_with_no_payload),
          CASE(an_address_is_not_taken_for_a_kind))
