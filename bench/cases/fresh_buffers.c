// A large buffer is mapped anew for every frame, so each page faults again.
// kind: page_faults
// names: blend_frame
// gain: yes
// build: cc -O2 -g {src} -o {exe}
#include "planted.h"

#include <sys/mman.h>

enum { BYTES = 40 << 20, PAGE = 4096 };

NAMED void encode(void)
{
    burn(12);
}

NAMED void blend_frame(volatile char *pixels)
{
    for (int i = 0; i < BYTES; i += PAGE)
        pixels[i] = 1;
}

int main(int argc, char **argv)
{
    char *pixels = NULL;
    for (int frame = 0; frame < 50; frame++) {
        if (!pixels || !IS_FIXED) {
            munmap(pixels, pixels ? BYTES : 0);
            pixels = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            madvise(pixels, BYTES, MADV_NOHUGEPAGE);
        }
        blend_frame(pixels);
        encode();
    }
}
