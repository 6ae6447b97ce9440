#include "base/error.h"

#include "base/fd.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 2, 0))) static void append(struct error *err, const char *format,
                                                         va_list args)
{
    size_t used = strlen(err->message);
    vsnprintf(err->message + used, sizeof err->message - used, format, args);
}

enum error_kind error_kind_of(int errnum)
{
    bool is_shortage = errnum == EMFILE || errnum == ENFILE || errnum == ENOSPC ||
                       errnum == EDQUOT || errnum == ENOMEM;
    return is_shortage ? ERROR_SANDBOX : ERROR_CONFIG;
}

void error_set(struct error *err, enum error_kind kind, int errnum, const char *format, ...)
{
    fd_note_error(errnum);
    err->kind = kind;
    err->message[0] = '\0';
    va_list args;
    va_start(args, format);
    append(err, format, args);
    va_end(args);
    char reason[128];
    if (errnum)
        error_append(err, ": %s", strerror_r(errnum, reason, sizeof reason));
}

void error_prefix(struct error *err, const char *format, ...)
{
    scoped_string cause = string_copy(err->message);
    err->message[0] = '\0';
    va_list args;
    va_start(args, format);
    append(err, format, args);
    va_end(args);
    error_append(err, ": %s", cause);
}

void error_append(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    append(err, format, args);
    va_end(args);
}
