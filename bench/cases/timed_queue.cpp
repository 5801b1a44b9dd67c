// A consumer starves behind std::condition_variable::wait_for.
// kind: starved_consumer
// names: decode_frame
// gain: yes
// build: c++ -O2 -g -pthread {src} -o {exe}
#include "planted.h"

#include <condition_variable>
#include <thread>

static std::mutex mutex;
static std::condition_variable arrived;
static int frames;

NAMED void decode_frame(double ms)
{
    burn(ms);
}
NAMED void track_objects()
{
    burn(5);
}

int main(int argc, char **argv)
{
    std::thread producer([&] {
        for (int i = 0; i < 100; i++) {
            decode_frame(IS_FIXED ? 4.5 : 16);
            std::lock_guard<std::mutex> guard(mutex);
            frames++;
            arrived.notify_one();
        }
    });
    for (int i = 0; i < 100; i++) {
        std::unique_lock<std::mutex> lock(mutex);
        arrived.wait_for(lock, std::chrono::seconds(5), [i] { return frames > i; });
        lock.unlock();
        track_objects();
    }
    producer.join();
}
