// Three processes form a pipeline, and the middle one is slow.
// kind: starved_consumer
// names: compress_block
// gain: yes
// build: cc -O2 -g {src} -o {exe}
#include "planted.h"

#include <sys/wait.h>

enum { BLOCKS = 80 };
static char block[1 << 16];

NAMED void scan_block(void)
{
    nap(6);
}
NAMED void compress_block(double ms)
{
    burn(ms);
}
NAMED void send_block(void)
{
    nap(6);
}

static void take(int from)
{
    for (size_t got = 0; got < sizeof block;)
        got += (size_t)read(from, block, sizeof block - got);
}

int main(int argc, char **argv)
{
    int raw[2], packed[2];
    if (pipe(raw) || pipe(packed))
        return 1;
    int stage = !fork() ? 0 : !fork() ? 1 : 2;
    for (int i = 0; i < BLOCKS; i++) {
        if (stage)
            take(stage == 1 ? raw[0] : packed[0]);
        stage == 0 ? scan_block() : stage == 1 ? compress_block(IS_FIXED ? 6 : 20) : send_block();
        if (stage < 2 && write(stage ? packed[1] : raw[1], block, sizeof block) < 0)
            return 1;
    }
    while (wait(NULL) > 0) {
    }
}
