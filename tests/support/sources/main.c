/* Hot code, warm code, cold code and dead code, with data of each kind. */

#include "board.h"

unsigned seed = 0x12345678;
static unsigned rounds;
static const unsigned char shifts[] = {3, 5, 7, 11};

APART unsigned mix(unsigned value)
{
    for (int i = 0; i < 16; i++)
        value = (value ^ value >> shifts[i & 3]) * 2654435761u + rounds;
    return value;
}

APART unsigned scramble(unsigned value)
{
    for (int i = 0; i < 4; i++)
        value += mix(value) >> 1;
    return value;
}

APART unsigned warm(unsigned value)
{
    return value * value + (value >> 9);
}

APART unsigned cold(unsigned value)
{
    show(value);
    return value / (seed | 1);
}

unsigned dead(unsigned value)
{
    return cold(value) + 1;
}

int main(void)
{
    for (; rounds < 100; rounds++)
        seed = seed ? warm(scramble(seed)) : cold(rounds);
    show(seed);
    return 0;
}
