/* Start-up that calls memcpy and a hook before main, as vendors' does. */

#include <string.h>

#include "board.h"

#ifndef VECTORS
#define VECTORS ".vectors"
#endif

typedef void Function(void);

extern char data_load[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];
extern __attribute__((weak)) char placed_load[], placed_start[], placed_end[];
extern __attribute__((weak)) Function *init_start[], *init_end[];
extern __attribute__((weak)) Function early_init, tick_handler;

int main(void);

APART void show(unsigned value)
{
    char text[10];
    for (int i = 0; i < 8; i++)
        text[i] = "0123456789abcdef"[value >> (28 - 4 * i) & 15];
    text[8] = '\n';
    text[9] = 0;
    semihost(0x04, text);
}

APART void leave(int status)
{
    int block[] = {0x20026, status};
    for (;;)
        semihost(0x20, block);
}

#ifdef RESET_SECTION
PLACED(RESET_SECTION)
#endif
void reset_handler(void)
{
    for (volatile char *to = placed_start, *from = placed_load; to < placed_end;)
        *to++ = *from++;
    if (early_init)
        early_init();
    memcpy(data_start, data_load, data_end - data_start);
    memset(bss_start, 0, bss_end - bss_start);
    for (Function **constructor = init_start; constructor < init_end; constructor++)
        (*constructor)();
    leave(main());
}

__attribute__((weak)) void fault_handler(void)
{
    leave(70);
}

__attribute__((section(VECTORS), used)) Function *const vectors[16] = {
    (Function *)stack_top, reset_handler, fault_handler, fault_handler, [15] = tick_handler,
};
