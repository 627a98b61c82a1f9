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

void show(unsigned value);
void leave(int status) __attribute__((noreturn));

#ifdef __cplusplus
}
#endif
