/* Writes flat JSON objects to stdout, one a line. */
#include "probe.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static bool line_begun;

static void key_of(const char *key)
{
    printf("%c\"%s\":", line_begun ? ',' : '{', key);
    line_begun = true;
}

static void quoted(const char *value)
{
    putchar_unlocked('"');
    for (; *value; value++)
        putchar_unlocked(*value < ' ' || *value > '~' || *value == '"' || *value == '\\' ? '?' : *value);
    putchar_unlocked('"');
}

void json_number(const char *key, int64_t value)
{
    key_of(key);
    printf("%" PRId64, value);
}

/* Leaves the key out if there is no value. */
void json_text(const char *key, const char *value)
{
    if (!value)
        return;
    key_of(key);
    quoted(value);
}

void json_list(const char *key, const struct names *list)
{
    key_of(key);
    putchar_unlocked('[');
    for (size_t i = 0; i < list->count; i++) {
        if (i)
            putchar_unlocked(',');
        quoted(list->names[i]);
    }
    putchar_unlocked(']');
}

void json_end(void)
{
    line_begun = false;
    if (puts("}") == EOF || fflush(stdout))
        die("cannot write its results: %s", strerror(errno));
}
