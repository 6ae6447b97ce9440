#include "egress/gateway/gateway.h"

#include "base/text.h"
#include "base/units.h"
#include "json/read.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define WORD LETTERS "0123456789_"
#define BLANKS " \t"
#define TOKEN WORD "!#$%&'*+-.^`|~"
/* A shorter string turns up in a response by chance. */
#define SECRET_LENGTH_MIN 6
#define DECODINGS_MAX 3
#define HEADERS_MAX 100
#define METHODS_OR_PATHS_MAX 1000
#define TEXT_MAX (64 * KIB) /* of a URL or a header, with its variables replaced */

static const char *const hop_headers[] = {
    "connection", "keep-alive", "proxy-*",        "te",   "trailer", "transfer-encoding",
    "upgrade",    "expect",     "content-length", "host", "alt-svc", NULL,
};
/* With these, a server may act on another method, path or host than was checked. */
static const char *const override_headers[] = {
    "x-http-method*", "x-method-override", "x-original-*", "x-rewrite-url", "x-forwarded-*",
    "x-host",         "forwarded",         NULL,
};
static const char *const secret_headers[] = {
    "*auth*", "*key*", "*token*", "*secret*", "*pass*", "*cookie*", "*credential*", NULL,
};

static bool is_among(struct span name, const char *const *globs)
{
    scoped_string text = span_copy(name);
    while (*globs && fnmatch(*globs, text, FNM_CASEFOLD) != 0)
        globs++;
    return *globs != NULL;
}

static bool is_made_of(struct span text, const char *characters)
{
    scoped_string copy = span_copy(text);
    return text.length && strspn(copy, characters) == text.length;
}

static bool has_controls(struct span text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (iscntrl((unsigned char)text.data[i]) && text.data[i] != '\t')
            return true;
    }
    return false;
}

/* As a server reads it. For free(). */
static char *without_blanks(const char *text)
{
    struct span rest = span_of(text + strspn(text, BLANKS));
    while (rest.length && strchr(BLANKS, rest.data[rest.length - 1]))
        rest.length--;
    return span_copy(rest);
}

static void add_secret(struct strings *secrets, const char *text)
{
    scoped_string bare = without_blanks(text);
    if (strlen(bare) >= SECRET_LENGTH_MIN)
        strings_add(secrets, string_copy(bare));
}

static bool has_path(const char *url)
{
    const char *mark = strstr(url, "://");
    return mark && strchr(mark + 3, '/');
}

/* The text with each ${NAME} replaced, for free(). `secrets` gets their values, but in a URL only
 * those within its path. */
static char *expand(const json_t *value, bool is_url, const struct network_settings *settings,
                    struct strings *secrets, struct error *err)
{
    scoped_string text = value_to_name(value);
    scoped_buffer out = {0};
    if (!text) {
        error_set(err, ERROR_CONFIG, 0, "it must be text");
        return NULL;
    }
    for (struct span rest = span_of(text); rest.length && out.length <= TEXT_MAX;) {
        size_t length = strncmp(rest.data, "${", 2) == 0 ? strspn(rest.data + 2, WORD) : 0;
        if (!length || rest.data[2 + length] != '}') {
            buffer_add(&out, span_take(&rest, 1));
            continue;
        }
        scoped_string name =
            span_copy((struct span){span_take(&rest, length + 3).data + 2, length});
        const char *found = network_variable(settings, name);
        if (!found) {
            error_set(err, ERROR_CONFIG, 0, "the variable %s is not set", name);
            return NULL;
        }
        if (!is_url || has_path(buffer_data(&out)))
            add_secret(secrets, found);
        buffer_add_text(&out, found);
    }
    if (out.length <= TEXT_MAX)
        return span_copy(buffer_span(&out));
    error_set(err, ERROR_CONFIG, 0, "it is over the limit of %s",
              units_format_bytes(TEXT_MAX).text);
    return NULL;
}

static int read_header(struct gateway *gateway, const char *name, const json_t *value,
                       const struct network_settings *settings, struct error *err)
{
    if (gateway_is_hop_header(span_of(name)))
        return fail_config(err, 0, "it is set by the connection, and cannot be given");
    scoped_string given = expand(value, false, settings, &gateway->secrets, err);
    if (!given)
        return -1;
    scoped_string text = without_blanks(given);
    if (!text[0] || has_controls(span_of(text)))
        return fail_config(err, 0, "its value is empty, or has a line break or control character");
    const char *space = strrchr(text, ' ');
    if (is_among(span_of(name), secret_headers))
        add_secret(&gateway->secrets, space ? space + 1 : text);
    strings_add_format(&gateway->headers, "%s: %s", name, text);
    return 0;
}

static int read_headers(struct gateway *gateway, const json_t *headers,
                        const struct network_settings *settings, struct error *err)
{
    if (headers && value_type(headers) != VALUE_OBJECT)
        return fail_config(err, 0, "they must be a map from names to values");
    if (read_entries(headers, HEADERS_MAX, err) < 0)
        return -1;
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)headers, name, value) {
        if (!is_made_of(span_of(name), TOKEN))
            return fail_config(err, 0, "a name has a character that a header's cannot");
        if (read_header(gateway, name, value, settings, err) < 0)
            return fail_within(err, "%.100s", name);
    }
    return 0;
}

/* Servers differ in how often they undo %XX, and some take "\" for "/", and "..;" for "..". */
static bool may_traverse(struct span path, int decodings)
{
    scoped_string text = span_copy(path);
    if (has_controls(path))
        return true;
    for (const char *at = text; (at = strpbrk(at, "/\\")); at++) {
        size_t length = strcspn(at + 1, "/\\;?#");
        if (at[1] == '.' && strspn(at + 1, ". ") == length)
            return true;
    }
    scoped_buffer decoded = {0};
    url_decode(path, &decoded);
    return decoded.length < path.length &&
           (decodings == DECODINGS_MAX || may_traverse(buffer_span(&decoded), decodings + 1));
}

static bool is_plain_target(const char *target)
{
    for (const char *next = target; *next; next++) {
        if (!isgraph((unsigned char)*next) || *next == '#')
            return false;
    }
    return target[0] == '/' && !may_traverse((struct span){target, strcspn(target, "?")}, 0);
}

static int check_method(char *method, struct error *err)
{
    for (char *next = method; *next; next++)
        *next = (char)toupper((unsigned char)*next);
    if (!is_made_of(span_of(method), LETTERS))
        return fail_config(err, 0, "'%.100s' is not a method, such as GET", method);
    return 0;
}

static int check_prefix(char *path, struct error *err)
{
    if (!is_plain_target(path) || strpbrk(path, "?*"))
        return fail_config(err, 0, "'%.100s' is not the start of a path, such as /v1/chat", path);
    return 0;
}

static int read_limit(const json_t *map, const char *key, struct strings *list,
                      int (*check)(char *item, struct error *err), struct error *err)
{
    const json_t *given = value_member(map, key);
    if (given &&
        (read_entries(given, METHODS_OR_PATHS_MAX, err) < 0 || read_strings(given, list, err) < 0))
        return fail_within(err, "%s", key);
    if (given && !list->count)
        return fail_config(err, 0, "%s is empty, so no request could pass; leave it out", key);
    for (size_t i = 0; i < list->count; i++) {
        if (check(list->items[i], err) < 0)
            return fail_within(err, "%s", key);
    }
    return 0;
}

static json_t *as_map(const json_t *value)
{
    if (value_type(value) != VALUE_STRING)
        return json_incref((json_t *)value);
    scoped_string text = value_to_name(value);
    return text && text[0] == '{' ? value_try_parse(span_of(text))
                                  : json_pack("{sO}", "url", value);
}

int gateway_read(struct gateway *gateway, const char *name, const json_t *value,
                 const struct network_settings *settings, struct error *err)
{
    static const char *const keys[] = {"url", "headers", "methods", "paths", NULL};
    struct span host = span_of(name);
    gateway->inside.port = PORT_HTTP;
    if (!host_take_port(&host, &gateway->inside.port))
        return fail_config(err, 0, "a gateway is called NAME, or NAME:PORT from 1 to 65535");
    if (host_name_read(host, &gateway->inside.host, err) < 0)
        return -1;
    scoped_json map = as_map(value);
    if (value_type(map) == VALUE_OBJECT && value_check_keys(map, keys, err) < 0)
        return -1;
    if (!value_member(map, "url"))
        return fail_config(err, 0, "a gateway is a URL, or a map such as {\"url\": ...}");
    scoped_string url = expand(value_member(map, "url"), true, settings, &gateway->secrets, err);
    if (!url || url_parse(url, &gateway->url, err) < 0)
        return fail_within(err, "url");
    if (read_headers(gateway, value_member(map, "headers"), settings, err) < 0)
        return fail_within(err, "headers");
    if (read_limit(map, "methods", &gateway->methods, check_method, err) < 0)
        return -1;
    return read_limit(map, "paths", &gateway->paths, check_prefix, err);
}

void gateway_free(struct gateway *gateway)
{
    free(gateway->url.path);
    strings_free(&gateway->headers);
    strings_free(&gateway->secrets);
    strings_free(&gateway->methods);
    strings_free(&gateway->paths);
}

/* By whole segments: /v1/chat does not cover /v1/chatter. */
static bool is_beneath_any(const char *target, const struct strings *prefixes)
{
    for (size_t i = 0; i < prefixes->count; i++) {
        const char *prefix = prefixes->items[i];
        size_t length = strlen(prefix);
        if (strncmp(target, prefix, length) == 0 &&
            (prefix[length - 1] == '/' || strchr("/?", target[length])))
            return true;
    }
    return false;
}

static int refuse_beyond(const struct strings *list, const char *key, struct error *err)
{
    error_set(err, ERROR_CONFIG, 0, "the gateway's \"%s\" allow only", key);
    for (size_t i = 0; i < list->count; i++)
        error_append(err, "%s %s", i ? "," : "", list->items[i]);
    return -1;
}

int gateway_admit(const struct gateway *gateway, const char *method, const char *target,
                  struct error *err)
{
    static const char *const echoes_and_tunnels[] = {"TRACE", "TRACK", "CONNECT", NULL};
    if (!is_made_of(span_of(method), LETTERS) || is_among(span_of(method), echoes_and_tunnels))
        return fail(err, 0, "that method is never passed on");
    if (!is_plain_target(target))
        return fail(err, 0, "a path must start with /, and have no . or .. and no raw space");
    if (gateway->methods.count &&
        !text_is_listed(method, (const char *const *)gateway->methods.items))
        return refuse_beyond(&gateway->methods, "methods", err);
    if (gateway->paths.count && !is_beneath_any(target, &gateway->paths))
        return refuse_beyond(&gateway->paths, "paths", err);
    return 0;
}

/* CGI and servers like it treat all punctuation in a header's name as the same. For free(). */
static char *plain_name(struct span name)
{
    char *text = span_copy(name);
    for (char *next = text; *next; next++)
        *next = isalnum((unsigned char)*next) ? (char)tolower((unsigned char)*next) : '-';
    return text;
}

bool gateway_passes_header(const struct gateway *gateway, struct span name, struct span value)
{
    scoped_string plain = plain_name(name);
    for (size_t i = 0; i < gateway->headers.count; i++) {
        const char *line = gateway->headers.items[i];
        scoped_string own = plain_name((struct span){line, strcspn(line, ":")});
        if (strcmp(own, plain) == 0)
            return false;
    }
    if (gateway->secrets.count && strcmp(plain, "accept-encoding") == 0)
        return false;
    return is_made_of(name, TOKEN) && !has_controls(value) &&
           !gateway_is_hop_header(span_of(plain)) && !is_among(span_of(plain), override_headers);
}

bool gateway_is_hop_header(struct span name)
{
    return is_among(name, hop_headers);
}
