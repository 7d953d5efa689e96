#include <stddef.h>

/* To the console. It knows only %d and %u. */
int printf(const char *format, ...);
