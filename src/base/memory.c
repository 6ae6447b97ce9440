#include "base/memory.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *or_abort(void *memory)
{
    if (!memory)
        abort();
    return memory;
}

void *memory_new(size_t size)
{
    return or_abort(calloc(1, size));
}

void *memory_resize(void *memory, size_t count, size_t size)
{
    return or_abort(reallocarray(memory, count, size));
}

void *memory_grow(void *items, size_t count, size_t size)
{
    bool is_full = (count & (count + 1)) == 0; /* the room is one less than a power of two */
    return items && !is_full ? items : memory_resize(items, 2 * count + 1, size);
}

char *string_copy(const char *text)
{
    return or_abort(strdup(text));
}

char *string_format(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return or_abort(length < 0 ? NULL : text);
}

void string_cleanup(char **text)
{
    free(*text);
}

void string_replace(char **slot, char *text)
{
    free(*slot);
    *slot = text;
}

void strings_add(struct strings *list, char *text)
{
    list->items = memory_grow(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strings_add_all(struct strings *list, const char *const *texts)
{
    while (texts && *texts)
        strings_add(list, string_copy(*texts++));
}

void strings_extend(struct strings *list, const struct strings *more)
{
    strings_add_all(list, (const char *const *)more->items);
}

void strings_free(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}
