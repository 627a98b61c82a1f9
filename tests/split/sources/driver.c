/* With the argument "many", the inputs reach paths that "few" leaves cold. */

#include "board.h"

unsigned exercise(unsigned input);

static APART int wants_many(void)
{
    char line[200] = {0};
    struct { char *text; int size; } block = {line, sizeof line};
    semihost(0x15, &block);
    return line[block.size - 1] == 'y';
}

int main(void)
{
    *(volatile unsigned *)0xE000ED88 = 0xF << 20; /* Turns the FPU on. */
    unsigned mask = wants_many() ? 63 : 1, sum = 0;
    for (unsigned round = 0; round < 256; round++) {
        sum = sum * 31 + exercise(round & mask);
        if (round % 16 == 15)
            show(sum);
    }
    return 0;
}
