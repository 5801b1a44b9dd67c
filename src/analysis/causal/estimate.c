#include "analysis/causal/estimate.h"

#include <math.h>

double student_t(size_t freedom)
{
    static const double first[] = {INFINITY, 12.706, 4.303, 3.182, 2.776, 2.571};
    // The first terms of its series around the normal distribution.
    double n = (double)freedom;
    return freedom < COUNT_OF(first) ? first[freedom]
                                     : 1.959964 + (2.372272 + (2.822499 + 2.555850 / n) / n) / n;
}

static struct estimate with_interval(double gain, double error, size_t freedom, size_t count)
{
    double margin = freedom ? student_t(freedom) * error : INFINITY;
    return (struct estimate){.gain = gain,
                             .low = fmin(fmax(gain - margin, -1), gain),
                             .high = fmin(gain + margin, 1),
                             .deviation = error * sqrt((double)count),
                             .count = count};
}

struct estimate estimate_paired(const cost_pair_vec *pairs)
{
    double count = (double)pairs->count, mean = 0, squares = 0;
    VEC_EACH (pair, *pairs)
        mean += pair->changed / (pair->changed + pair->baseline) / count;
    VEC_EACH (pair, *pairs)
        squares += pow(pair->changed / (pair->changed + pair->baseline) - mean, 2);
    // The mean share of the changed half is r / (1 + r), for the ratio r of the costs.
    double rest = fmax(1 - mean, 1e-3);
    return with_interval(1 - mean / rest,
                         sqrt(squares / fmax(count - 1, 1) / count) / (rest * rest),
                         pairs->count - 1, pairs->count);
}

// Gives the mean, and adds the squared deviations as fractions of it.
static double spread_of(const real_vec *values, double *squares)
{
    double mean = 0;
    VEC_EACH (value, *values)
        mean += *value / (double)values->count;
    mean = fmax(mean, 1);
    VEC_EACH (value, *values)
        *squares += pow(*value / mean - 1, 2);
    return mean;
}

// Both sides are taken to vary by the same fraction, so that few runs are enough.
struct estimate estimate_unpaired(const real_vec *changed, const real_vec *baselines)
{
    double squares = 0, ratio = spread_of(changed, &squares);
    ratio /= spread_of(baselines, &squares);
    size_t freedom = changed->count + baselines->count - 2;
    double variance = squares / (double)MAX(freedom, 1);
    return with_interval(
        1 - ratio,
        ratio * sqrt(variance / (double)changed->count + variance / (double)baselines->count),
        freedom, changed->count);
}
