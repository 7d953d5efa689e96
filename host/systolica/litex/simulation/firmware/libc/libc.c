/* All that this firmware needs of a C library. LiteX's own takes longer to build than the rest. */
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <generated/csr.h>

typedef uint32_t __attribute__((may_alias)) word;

void *memcpy(void *to, const void *from, size_t bytes)
{
    uint8_t *next = to;
    const uint8_t *source = from;
    if (((uintptr_t)to | (uintptr_t)from) % sizeof(word) == 0)
        for (; bytes >= sizeof(word); bytes -= sizeof(word)) {
            *(word *)next = *(const word *)source;
            next += sizeof(word), source += sizeof(word);
        }
    while (bytes--) *next++ = *source++;
    return to;
}

void *memset(void *to, int value, size_t bytes)
{
    for (uint8_t *next = to; bytes--;) *next++ = (uint8_t)value;
    return to;
}

/* For the dispatch of interrupts. Not every compiler comes with a libgcc for this CPU. */
int __ctzsi2(uint32_t bits)
{
    int zeros = 0;
    for (; bits % 2 == 0 && zeros < 32; bits /= 2) zeros++;
    return zeros;
}

static int put(char character)
{
    while (uart_txfull_read()) {}
    uart_rxtx_write((uint8_t)character);
    return 1;
}

static int put_number(uint32_t number)
{
    int count = number >= 10 ? put_number(number / 10) : 0;
    return count + put((char)('0' + number % 10));
}

int printf(const char *format, ...)
{
    int count = 0;
    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format != '%') {
            count += put(*format);
            continue;
        }
        uint32_t number = va_arg(arguments, uint32_t);
        if (*++format == 'd' && (int32_t)number < 0) count += put('-'), number = -number;
        count += put_number(number);
    }
    va_end(arguments);
    return count;
}
