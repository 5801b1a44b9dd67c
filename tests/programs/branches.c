// Loops and branches with known counts, for coverage.
#include <stdio.h>
#include <stdlib.h>

static volatile int sink;

__attribute__((noinline)) static int classify(int n)
{
    switch (n % 6) {
    case 0:
        return 10;
    case 1:
        sink += 2;
        break;
    case 2:
        sink -= 1;
        break;
    case 3:
        sink *= 3;
        break;
    case 7:
        sink = 0;
        break;
    default:
        sink ^= n;
    }
    return n;
}

__attribute__((noinline)) static void only_with_argument(void)
{
    puts("argument");
}

__attribute__((noinline)) static void grid(int rows, int columns)
{
    for (int row = 0; row < rows; row++) {                 // line: outer
        for (int column = 0; column < columns; column++) { // line: inner
            if (column == 5 && row == 2)
                break;
            sink += classify(column);
        }
    }
}

int main(int count, char **words)
{
    (void)words;
    for (int i = 0; i < 3; i++)
        grid(count + 3, count + 11);
    if (count > 1)
        only_with_argument();
    exit(0);
}
