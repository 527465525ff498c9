/* SPDX-License-Identifier: Apache-2.0 */
#include "util.h"

#include <stdarg.h>
#include <sys/random.h>

static void *must_have(void *memory)
{
        if (!memory) {
                fputs("laminactl: out of memory\n", stderr);
                exit(EXIT_FAILURE);
        }
        return memory;
}

void *allocate(size_t n, size_t size)
{
        return must_have(calloc(n > 0 ? n : 1, size));
}

char *format_string(const char *format, ...)
{
        va_list arguments;
        char *text;

        va_start(arguments, format);
        if (vasprintf(&text, format, arguments) < 0)
                text = NULL;
        va_end(arguments);
        return must_have(text);
}

void *array_grow(void *array, size_t n, size_t size)
{
        /* The capacity is the next power of two, so it need not be stored. */
        if (!array || (n & (n - 1)) == 0)
                array = must_have(reallocarray(array, n > 0 ? 2 * n : 1, size));
        memset((char *) array + n * size, 0, size);
        return array;
}

uint64_t now_usec(clockid_t clock)
{
        struct timespec now;

        clock_gettime(clock, &now);
        return (uint64_t) now.tv_sec * USEC_PER_SEC + (uint64_t) now.tv_nsec / 1000;
}

uint64_t unique_number(void)
{
        uint64_t random;

        if (getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0)
                random = now_usec(CLOCK_MONOTONIC) << 22 | (uint64_t) getpid();
        return random;
}
