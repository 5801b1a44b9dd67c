#include <math.h>

#include "analysis/causal/estimate.h"
#include "sources/causal/account.h"
#include "unit.h"

#define PERIOD 4001 // a prime, so that samples fall everywhere in a round

#define assert_near(value, expected) assert_true(fabs((value) - (expected)) < 1e-3)

struct worker {
    struct delay_account account;
    uint64_t now, cpu;
};

// Runs code that is selected or not, as the sampler sees it. Gives the ticks since the last sample.
static uint64_t work(struct worker *worker, uint64_t since, uint64_t ticks, bool selected,
                     uint32_t speedup)
{
    for (uint64_t step; ticks; ticks -= step) {
        step = MIN(ticks, PERIOD - worker->cpu % PERIOD);
        worker->cpu += step;
        worker->now += step;
        since += step;
        if (worker->cpu % PERIOD == 0)
            account_sample(&worker->account, EXCHANGE(since, 0), selected, speedup);
    }
    return since;
}

// Two threads meet after each round. Gives the percentage by which a round is virtually shorter.
static double barrier_gain(uint64_t selected, uint64_t rest, uint64_t other, uint32_t speedup)
{
    enum { ROUNDS = 20000 };
    struct worker first = {0}, second = {0};
    uint64_t delay = 0;
    for (int round = 0; round < ROUNDS; round++) {
        account_begin_segment(&first.account, 1);
        account_run(&first.account,
                    work(&first, work(&first, 0, selected, true, speedup), rest, false, speedup),
                    speedup);
        // The second pays at once for what the first has earned by the time that it arrives.
        delay = MAX(delay, first.account.local_delay_ticks);
        uint64_t owed = account_owed(&second.account, delay);
        second.now += other + owed;
        second.account.local_delay_ticks += owed;
        first.now = second.now = MAX(first.now, second.now);
    }
    return 100 * (1 - (double)(first.now - delay) / ROUNDS / (double)MAX(selected + rest, other));
}

TEST(gains_are_right_whether_rounds_are_longer_or_shorter_than_samples)
{
    for (uint64_t unit = 7; unit < 10000; unit = unit * 11 + 2) {
        assert_int_equal(lround(barrier_gain(10 * unit, 0, 7 * unit, 20)), 20);
        assert_int_equal(lround(barrier_gain(10 * unit, 0, 7 * unit, 75)), 30);
        assert_int_equal(lround(barrier_gain(7 * unit, 0, 10 * unit, 50)), 0);
        // The first rounds come before any sample.
        assert_in_range(lround(barrier_gain(7 * unit, 3 * unit, 0, 50)), 34, 35);
    }
}

TEST(a_wait_makes_up_for_no_more_than_it_lasted)
{
    struct delay_account account = {.local_delay_ticks = 100};
    account_woken(&account, 30, 150);
    assert_int_equal(account_owed(&account, 150), 20);
    account_woken(&account, 500, 150);
    assert_int_equal(account.local_delay_ticks, 150);
}

TEST(each_site_earns_by_its_own_samples_of_this_selection)
{
    struct delay_account account = {0};
    account_begin_segment(&account, 1);
    account_sample(&account, 100, true, 50);
    account_begin_segment(&account, 2);
    account_run(&account, 1000, 50);
    assert_int_equal(account.local_delay_ticks, 50);
    account_begin_segment(&account, 1);
    account_run(&account, 1000, 50);
    account_select(&account, 7);
    account_run(&account, 1000, 50);
    assert_int_equal(account.local_delay_ticks, 550);
}

TEST(intervals_are_those_of_the_textbook)
{
    assert_near(student_t(6), 2.4465);
    assert_near(student_t(30), 2.042);
    // Shares of 0.40, 0.42 and 0.44, whatever the scale of each pair.
    cost_pair_vec pairs = {(struct cost_pair[]){{40, 60}, {4200, 5800}, {11, 14}}, 3};
    struct estimate paired = estimate_paired(&pairs);
    assert_near(paired.gain, 1 - 0.42 / 0.58);
    assert_near(paired.high - paired.gain, 4.303 * 0.02 / sqrt(3) / 0.58 / 0.58);
    pairs.count = 1;
    paired = estimate_paired(&pairs);
    assert_true(paired.low == -1 && paired.high == 1);
    struct estimate unpaired = estimate_unpaired(&(real_vec){(double[]){792, 808}, 2},
                                                 &(real_vec){(double[]){990, 1010}, 2});
    assert_near(unpaired.gain, 0.2);
    assert_near(unpaired.gain - unpaired.low, 4.303 * 0.8 * sqrt(0.0002));
}

static double noise(uint64_t *seed)
{
    double sum = -6;
    for (int i = 0; i < 12; i++)
        sum +=
            (double)((*seed = *seed * 6364136223846793005u + 1442695040888963407u) >> 11) / 0x1p53;
    return 1 + 0.05 * sum;
}

TEST(nineteen_intervals_in_twenty_hold_the_truth_despite_drift)
{
    uint64_t seed = 1;
    int held = 0;
    for (int trial = 0; trial < 4000; trial++) {
        struct cost_pair items[5];
        for (int i = 0; i < 5; i++) {
            items[i].changed = 0.7 * (1 + i) * noise(&seed);
            items[i].baseline = (1 + i) * noise(&seed);
        }
        struct estimate estimate = estimate_paired(&(cost_pair_vec){items, 5});
        held += estimate.low <= 0.3 && 0.3 <= estimate.high;
    }
    assert_in_range(held, 3740, 3860);
}

RUN_TESTS(CASE(gains_are_right_whether_rounds_are_longer_or_shorter_than_samples),
          CASE(a_wait_makes_up_for_no_more_than_it_lasted),
          CASE(each_site_earns_by_its_own_samples_of_this_selection),
          CASE(intervals_are_those_of_the_textbook),
          CASE(nineteen_intervals_in_twenty_hold_the_truth_despite_drift))
