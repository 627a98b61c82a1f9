#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* Keeps a function a function of its own, under its own name. */
#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif
#define PLACED(name) __attribute__((section(name))) APART

#ifdef __arm__
static inline __attribute__((always_inline)) int semihost(int operation, const void *block)
{
    register int r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = block;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}
#endif

void show(unsigned value);
void leave(int status) __attribute__((noreturn));

#ifdef __cplusplus
}
#endif
