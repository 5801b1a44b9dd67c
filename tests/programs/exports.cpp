// With -DLIBRARY, a library of C++ functions. Without, a program that calls each of them in turn.
#include <cstdio>
#include <dlfcn.h>
#include <string>

#include "work.h"

namespace sim
{
struct Solver {
    explicit Solver(int seed);
    int step(int size, double scale) const;
    int step(const char *) const;
    std::string label() const;
    int operator()(int size) const;

  private:
    int state;
};
template <typename T> T relax(T value);
int advance(int size);
int never(int size);
} // namespace sim

#ifdef LIBRARY
static volatile int sink;

namespace sim
{
Solver::Solver(int seed) : state(sink = seed)
{
}
int Solver::step(int size, double scale) const
{
    return sink = static_cast<int>(size * scale);
}
int Solver::step(const char *text) const
{
    return sink = sink + *text;
}
std::string Solver::label() const
{
    return std::string(static_cast<size_t>(sink & 1), 'x');
}
int Solver::operator()(int size) const
{
    return sink = sink + size + state;
}
template <typename T> T relax(T value)
{
    return sink = sink * value;
}
template int relax<int>(int);
int never(int size)
{
    return sink = sink - size;
}
} // namespace sim

// Two versions of sim::advance(int), under other names.
extern "C" int advance_1(int size)
{
    return sink = sink ^ size;
}
extern "C" int advance_2(int size)
{
    return sink = sink | size;
}
__asm__(".symver advance_1, _ZN3sim7advanceEi@V1");
__asm__(".symver advance_2, _ZN3sim7advanceEi@@V2");
#else
APART static void rest()
{
    sleep_ms(2);
}

int main(int count, char **words)
{
    fputs("started\n", stderr);
    void *plugin = count > 1 ? dlopen(words[1], RTLD_NOW) : nullptr;
    auto *late =
        reinterpret_cast<int (*)(int)>(plugin ? dlsym(plugin, "_ZN6plugin5neverEi") : nullptr);
    for (int round = 0; round < 400; round++) {
        rest();
        sim::Solver solver(round);
        solver.step(round, 1);
        solver.step("once");
        solver.step("twice");
        solver.label();
        solver(round);
        sim::relax(round);
        sim::advance(round);
        if (late)
            late(round);
    }
}
#endif
