/* Faults of the probe's own, as opposed to those of a connection. */
#include "probe.h"

#include <stdarg.h>
#include <stdlib.h>

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("pqlab-probe: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(2);
}

void *need(void *pointer)
{
    if (!pointer)
        die("out of memory");
    return pointer;
}
