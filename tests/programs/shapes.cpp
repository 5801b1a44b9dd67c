// C++ names, exceptions and the scope guard.
#include <kymo/user.h>

#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>

#include "work.h"

namespace shapes
{
struct circle {
    APART static int area(int radius)
    {
        if (radius % 2)
            throw std::range_error("odd");
        return radius * radius;
    }
};

APART static int measure(int radius)
{
    KYMO_SCOPE("guarded", {kymo_int("radius", radius)});
    return circle::area(radius);
}

APART static void fill()
{
    for (long end = thread_cpu_us() + 600000; thread_cpu_us() < end;) {
        std::map<std::string, int> names;
        for (int i = 0; i < 2000; i++)
            names[std::to_string(i * 7919) + " is long enough to be on the heap"] += i;
    }
}
} // namespace shapes

int main(int count, char **)
{
    int sum = 0;
    for (int radius = 0; radius < 10; radius++) {
        try {
            sum += shapes::measure(radius);
        } catch (const std::range_error &) {
            sleep_ms(20);
        }
    }
    if (count > 1)
        shapes::fill();
    std::printf("%d\n", sum);
}
