#include "gate/redact.h"

#include "base/text.h"

#include <fnmatch.h>
#include <string.h>

/* A shorter string turns up in text by chance. */
#define SECRET_LENGTH_MIN 4
#define SECRET_LENGTH_MAX (8 * KIB)
#define SECRETS_MAX 256

static bool is_secret(const struct redactor *redactor, const char *key)
{
    for (size_t i = 0; i < redactor->globs->count; i++) {
        if (fnmatch(redactor->globs->items[i], key, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

static void add_secret(struct strings *secrets, const char *text)
{
    if (!text_is_listed(text, (const char *const *)secrets->items))
        strings_add(secrets, string_copy(text));
}

void redactor_learn(struct redactor *redactor, const struct strings *secrets)
{
    for (size_t i = 0; i < secrets->count && redactor->secrets.count < SECRETS_MAX; i++)
        add_secret(&redactor->secrets, secrets->items[i]);
}

static void remember(struct strings *secrets, const json_t *value)
{
    const char *key;
    const json_t *part;
    json_object_foreach ((json_t *)value, key, part)
        remember(secrets, part);
    for (size_t i = 0; i < json_array_size(value); i++)
        remember(secrets, json_array_get(value, i));
    if (secrets->count == SECRETS_MAX || json_string_length(value) > SECRET_LENGTH_MAX)
        return;
    scoped_string text = json_is_integer(value) ? value_preview(value) : value_to_name(value);
    if (text && strlen(text) >= SECRET_LENGTH_MIN)
        add_secret(secrets, text);
}

json_t *redact_args(struct redactor *redactor, json_t *args)
{
    if (!redactor->globs->count || (!json_is_object(args) && !json_is_array(args)))
        return json_incref(args);
    json_t *shown = json_is_array(args) ? json_array() : json_object(), *part;
    for (size_t i = 0; i < json_array_size(args); i++)
        json_array_append_new(shown, redact_args(redactor, json_array_get(args, i)));
    const char *key;
    json_object_foreach (args, key, part) {
        bool hidden = is_secret(redactor, key);
        redactor->has_met_placeholder |= hidden && value_is(part, REDACTED);
        if (hidden && !value_is(part, REDACTED))
            remember(&redactor->secrets, part);
        json_object_set_new(shown, key,
                            hidden ? json_string(REDACTED) : redact_args(redactor, part));
    }
    return shown;
}

json_t *redact_text(const struct redactor *redactor, struct span text, size_t limit)
{
    /* Secrets may overlap, or lie across the limit, so all are marked before any is replaced. */
    struct span searched =
        span_take(&(struct span){text.data, text.length}, limit + SECRET_LENGTH_MAX);
    scoped_string marks = memory_new(searched.length + 1);
    for (size_t i = 0; i < redactor->secrets.count; i++) {
        struct span secret = span_of(redactor->secrets.items[i]), rest = searched;
        for (const char *found;
             (found = memmem(rest.data, rest.length, secret.data, secret.length));) {
            memset(marks + (found - text.data), 1, secret.length);
            span_take(&rest, (size_t)(found - rest.data) + secret.length);
        }
    }
    scoped_buffer clean = {0};
    for (size_t i = 0; i < text.length && i < limit; i++) {
        if (!marks[i])
            buffer_add_byte(&clean, text.data[i]);
        else if (!i || !marks[i - 1])
            buffer_add_text(&clean, REDACTED);
    }
    if (text.length > limit)
        buffer_add_format(&clean, "[and %zu more bytes]", text.length - limit);
    return value_from_text(buffer_span(&clean));
}

void redact_restore(const struct redactor *redactor, json_t *edited, const json_t *original)
{
    for (size_t i = 0; i < json_array_size(edited); i++)
        redact_restore(redactor, json_array_get(edited, i), json_array_get(original, i));
    const char *key;
    json_t *part;
    json_object_foreach (edited, key, part) {
        json_t *before = json_object_get(original, key);
        if (before && value_is(part, REDACTED) && is_secret(redactor, key))
            json_object_set(edited, key, before);
        else
            redact_restore(redactor, part, before);
    }
}

void redactor_free(struct redactor *redactor)
{
    strings_free(&redactor->secrets);
}
