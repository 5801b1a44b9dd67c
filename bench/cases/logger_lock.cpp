// Workers format their log lines while they hold the log's mutex.
// kind: contended_lock
// names: format_entry|append_entry|log_mutex
// gain: yes
// build: c++ -O2 -g -pthread {src} -o {exe}
#include "planted.h"

#include <mutex>
#include <thread>
#include <vector>

std::mutex log_mutex;

NAMED void format_entry()
{
    nap(4);
}
NAMED void serve_request()
{
    nap(2);
}

NAMED void append_entry(bool is_fixed)
{
    if (is_fixed)
        format_entry();
    std::lock_guard<std::mutex> guard(log_mutex);
    if (!is_fixed)
        format_entry();
}

int main(int argc, char **argv)
{
    std::vector<std::thread> workers;
    workers.reserve(4);
    for (int i = 0; i < 4; i++)
        workers.emplace_back([&] {
            for (int request = 0; request < 100; request++) {
                serve_request();
                append_entry(IS_FIXED);
            }
        });
    for (auto &worker : workers)
        worker.join();
}
