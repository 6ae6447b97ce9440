#include "front/cli/print.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void print_line(struct span text)
{
    scoped_buffer inert = {0};
    text_escape_terminal(&inert, text);
    puts(buffer_data(&inert));
    fflush(stdout);
}

void print_format(const char *format, ...)
{
    scoped_string line = NULL;
    va_list values;
    va_start(values, format);
    if (vasprintf(&line, format, values) < 0)
        abort();
    va_end(values);
    print_line(span_of(line));
}

void print_json(const json_t *value)
{
    scoped_buffer text = {0};
    value_dump(value, &text);
    print_line(buffer_span(&text));
}
