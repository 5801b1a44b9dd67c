// Threads meet at a std::barrier, which sleeps on a raw futex, and one has more to do.
// kind: thread_imbalance
// names: shade_tiles
// gain: yes
// build: c++ -std=c++20 -O2 -g -pthread {src} -o {exe}
#include "planted.h"

#include <barrier>
#include <thread>
#include <vector>

NAMED void shade_tiles(double ms)
{
    nap(ms);
}

int main(int argc, char **argv)
{
    std::barrier frame(4);
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int me = 0; me < 4; me++)
        threads.emplace_back([&, me] {
            for (int i = 0; i < 40; i++) {
                shade_tiles(IS_FIXED ? 15 : me == 3 ? 36 : 8);
                frame.arrive_and_wait();
            }
        });
}
