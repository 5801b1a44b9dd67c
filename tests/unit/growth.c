// Which courses of a process's memory count as growth.
#include "recorder/metrics/growth.h"

#include "unit.h"

// Megabytes, for a moment from 0 to 1.
typedef double course(double moment);

static uint64_t grown_within(course *mapped, course *used, unsigned readings)
{
    struct catalog catalog;
    catalog_init(&catalog);
    struct growth growth = {0};
    uint32_t track = track_add(&catalog, (struct track_item){.kind = TRACK_PROCESS});
    for (unsigned i = 1; i <= readings; i++) {
        double moment = (double)i / readings;
        struct memory_size size = {.used_bytes = (uint64_t)(used(moment) * MIB),
                                   .mapped_bytes = (uint64_t)(mapped(moment) * MIB)};
        growth_take(&growth, &catalog, track, (id_vec){0}, size, i * NS_PER_S);
    }
    uint64_t bytes = track_at(&catalog, track)->growth_bytes;
    growth_free(&growth);
    catalog_free(&catalog);
    return bytes / MIB;
}

static uint64_t grown_megabytes(course *megabytes, unsigned readings)
{
    return grown_within(megabytes, megabytes, readings);
}

static double part_of_round(double moment, double rounds)
{
    return moment * rounds - (int)(moment * rounds);
}

static double leaks(double moment)
{
    return 10 + 1000 * moment;
}

static double leaks_and_tidies_up(double moment)
{
    return moment < 0.85 ? leaks(moment) : 10 + 5600 * (1 - moment);
}

static double leaks_in_steps(double moment)
{
    return 10 + 100 * (int)(moment * 9.9);
}

static double leaks_below_temporaries(double moment)
{
    return leaks(moment) + 300 * part_of_round(moment, 13.7);
}

static double leaks_after_a_spike(double moment)
{
    return moment < 0.2 ? 5000 : leaks(moment);
}

static double loads_and_computes(double moment)
{
    return leaks(MIN(moment, 0.7));
}

static double has_temporaries(double moment)
{
    return 10 + 300 * part_of_round(moment, 6.99);
}

static double has_two_rounds(double moment)
{
    return 10 + 1000 * part_of_round(moment, 1.999);
}

static double jumps_at_the_end(double moment)
{
    return moment < 0.9 ? 10 : 1000;
}

static double one_buffer(UNUSED double moment)
{
    return 1200;
}

static double allocators_reserve(UNUSED double moment)
{
    return 16384;
}

static double doubles(double moment)
{
    double capacity = 1;
    while (capacity < leaks(moment))
        capacity *= 2;
    return capacity;
}

static const unsigned lengths[] = {20, 31, 47, 100, 1000, 54321};

TEST(steady_growth_is_found)
{
    course *const courses[] = {leaks, leaks_and_tidies_up, leaks_in_steps, leaks_below_temporaries,
                               leaks_after_a_spike};
    for (size_t i = 0; i < COUNT_OF(courses); i++)
        for (size_t j = 0; j < COUNT_OF(lengths); j++)
            assert_in_range(grown_megabytes(courses[i], lengths[j]), 250, 800);
}

TEST(other_courses_are_no_growth)
{
    course *const courses[] = {loads_and_computes, has_temporaries, has_two_rounds,
                               jumps_at_the_end};
    for (size_t i = 0; i < COUNT_OF(courses); i++)
        for (size_t j = 0; j < COUNT_OF(lengths); j++)
            assert_in_range(grown_megabytes(courses[i], lengths[j]), 0, 31); // too little to report
    assert_int_equal(grown_megabytes(leaks, 5), 0);
}

TEST(filling_a_buffer_is_no_growth)
{
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        assert_int_equal(grown_within(one_buffer, leaks, lengths[i]), 0);
        assert_in_range(grown_within(doubles, leaks, lengths[i]), 250, 800);
        assert_in_range(grown_within(allocators_reserve, leaks, lengths[i]), 250, 800);
    }
}

RUN_TESTS(CASE(steady_growth_is_found), CASE(other_courses_are_no_growth),
          CASE(filling_a_buffer_is_no_growth))
