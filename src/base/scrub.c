/* One pass over the words of a message. Each finder looks at a word and what follows it, and
 * returns the secret that is there, or an empty span. For the time to be linear, a finder that
 * finds nothing reads at most LOOKAHEAD_BYTES, or bytes that it will not read again. */
#include "base/scrub.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#define LOOKAHEAD_BYTES 128
#define NAME_BYTES 32
#define PORT_DIGITS 5
#define KEY_LEAST 20  /* the length of a generated key */
#define MIXED_LEAST 6 /* the length of a password that has more than letters */
#define SPACES " \t\r\n"
#define QUOTES "\"'"
#define NOTHING ((struct span){0})
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

struct word {
    struct span before, text, after;
    const char *password_flag; /* of the last program that was named, or NULL */
};

/* Names are compared without their punctuation, and may have any words before these. */
static const char *const secret_names[] = {
    "password",   "passwd",     "passphrase",    "passcode",        "secret",
    "apikey",     "accesskey",  "secretkey",     "privatekey",      "accountkey",
    "signingkey", "masterkey",  "encryptionkey", "subscriptionkey", "appkey",
    "authkey",    "licensekey", "credential",    "credentials",     "sessionid",
    "cookie",     "token",      "signature",     "authorization",   NULL};
/* These also end other words, as in "bypass". */
static const char *const short_names[] = {"pwd", "pass", "pw", "sig", "auth", "jwt", NULL};
/* Words that describe a secret, as in "password: missing", and are not secrets themselves. */
static const char *const status_words[] = {
    "none",    "null",     "nil",   "undefined", "true",   "false", "required", "missing",
    "invalid", "expired",  "empty", "denied",    "failed", "str",   "string",   "is",
    "was",     "requires", "must",  "needs",     "and",    "or",    "option",   "flag",
    "to",      "not",      "with",  "argument",  "cannot", "token", NULL};
static const char *const key_prefixes[] = {
    "sk-",   "sk_",   "rk_",    "whsec_", "ghp_",    "gho_",    "ghu_",   "ghs_",        "ghr_",
    "xoxa-", "xoxb-", "xoxp-",  "xoxr-",  "xoxs-",   "xapp-",   "glpat-", "github_pat_", "AKIA",
    "ASIA",  "AIza",  "ya29.",  "hf_",    "npm_",    "pypi-",   "gsk_",   "xai-",        "SG.",
    "hvs.",  "dapi",  "shpat_", "eyJ",    "GOCSPX-", "dop_v1_", NULL};

/* Spans */

static bool is_in(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

static char at(struct span text, size_t index)
{
    return (char)(index < text.length ? text.data[index] : 0);
}

static char last(struct span text)
{
    return at(text, text.length - 1);
}

static struct span head(struct span text, size_t length)
{
    return span_take(&text, length);
}

static struct span from(struct span text, size_t index)
{
    span_take(&text, index);
    return text;
}

static struct span until(struct span text, const char *stops)
{
    size_t length = 0;
    while (length < text.length && !is_in(text.data[length], stops))
        length++;
    return head(text, length);
}

static struct span trimmed(struct span text, const char *set)
{
    while (is_in(last(text), set))
        text.length--;
    return text;
}

static bool starts_with(struct span text, const char *start)
{
    return span_equals(head(text, strlen(start)), start);
}

static bool ends_with(struct span text, const char *end)
{
    return text.length >= strlen(end) && span_equals(from(text, text.length - strlen(end)), end);
}

static bool holds(struct span text, const char *part)
{
    return text.length && memmem(text.data, text.length, part, strlen(part));
}

static bool skip(struct span *text, const char *start)
{
    return starts_with(*text, start) && span_take(text, strlen(start)).length;
}

static void skip_any(struct span *text, const char *set)
{
    for (size_t i = 0; i < LOOKAHEAD_BYTES && is_in(at(*text, 0), set); i++)
        span_take(text, 1);
}

static bool is_one_of(struct span text, const char *const *words)
{
    for (; *words; words++) {
        if (text.length == strlen(*words) && strncasecmp(text.data, *words, text.length) == 0)
            return true;
    }
    return false;
}

static size_t count(struct span text, int (*fits)(int byte))
{
    size_t total = 0;
    for (size_t i = 0; i < text.length; i++)
        total += fits((unsigned char)text.data[i]) != 0;
    return total;
}

static struct span first_word(struct span text)
{
    size_t length = 0;
    while (isalnum((unsigned char)at(text, length)) || is_in(at(text, length), "_.-"))
        length++;
    return head(text, length);
}

/* What looks like a secret */

static bool is_generated(struct span text)
{
    return text.length >= KEY_LEAST && (count(text, isdigit) || count(text, isupper) > 2);
}

static bool is_unlike_a_word(struct span text)
{
    return is_generated(text) ||
           (text.length >= MIXED_LEAST && count(text, isdigit) && count(text, isalpha));
}

static bool ends_in_short_name(struct span name)
{
    size_t start = name.length;
    while (start && isalpha((unsigned char)at(name, start - 1))) {
        start--;
        if (isupper((unsigned char)at(name, start)) && islower((unsigned char)at(name, start - 1)))
            break;
    }
    return is_one_of(from(name, start), short_names);
}

static bool names_secret(const struct word *word)
{
    struct span name = from(word->text, word->text.length - MIN(word->text.length, NAME_BYTES));
    char letters[NAME_BYTES];
    size_t length = 0;
    for (size_t i = 0; i < name.length; i++) {
        if (isalpha((unsigned char)name.data[i]))
            letters[length++] = (char)tolower((unsigned char)name.data[i]);
    }
    for (const char *const *known = secret_names; *known; known++) {
        if (ends_with((struct span){letters, length}, *known))
            return true;
    }
    return ends_in_short_name(name) || ends_with(name, "_KEY") ||
           (is_in(last(word->before), "?&") && is_one_of(name, LIST("key", "appid")));
}

/* Values */

/* Removes a quote, which may be that of Python's bytes, or be escaped within another string. */
static struct span take_quote(struct span *text)
{
    struct span rest = from(*text, at(*text, 0) == 'b');
    size_t length = 0;
    while (length < LOOKAHEAD_BYTES && at(rest, length) == '\\')
        length++;
    if (!is_in(at(rest, length), QUOTES))
        return NOTHING;
    *text = from(rest, length + 1);
    return head(rest, length + 1);
}

/* A quote that is doubled, as in SQL, ends nothing. One that is not closed ends with its line. */
static struct span inside_quotes(struct span text, struct span quote)
{
    size_t length = 0;
    while (length < text.length && text.data[length] != '\n') {
        struct span next = head(from(text, length), quote.length);
        bool is_quote = next.length == quote.length && !memcmp(next.data, quote.data, next.length);
        if (is_quote &&
            (at(text, length + quote.length) != last(quote) || is_in(last(quote), ")]")))
            break;
        length += is_quote || (at(next, 0) == '\\' && at(text, length + 1) != '\n') ? 2 : 1;
    }
    return head(text, length);
}

static bool starts_next_pair(struct span text)
{
    if (!is_in(at(text, 0), "&;,"))
        return false;
    struct span name = first_word(head(from(text, 1), NAME_BYTES));
    return name.length && at(text, 1 + name.length) == '=';
}

/* Without the punctuation that closes what the value stands in. */
static struct span bare_value(struct span text)
{
    size_t length = 0;
    while (length < text.length && !is_in(text.data[length], SPACES) &&
           !starts_next_pair(from(text, length)))
        length++;
    return trimmed(head(text, length), QUOTES "\\,;.:)]}>");
}

static struct span peek_value(struct span text)
{
    return bare_value(head(text, LOOKAHEAD_BYTES));
}

static struct span any_value(struct span text)
{
    struct span quote = take_quote(&text);
    if (quote.length)
        return inside_quotes(text, quote);
    return !peek_value(text).length || is_one_of(peek_value(text), status_words) ? NOTHING
                                                                                 : bare_value(text);
}

/* ODBC's braces, within which "}}" is a brace. */
static struct span braced_value(struct span text)
{
    return inside_quotes(from(text, 1), span_of("}"));
}

static struct span after_equals(const struct word *word, struct span value)
{
    struct span line = until(head(value, LOOKAHEAD_BYTES), "\n"), field = until(line, ";=" QUOTES);
    if (at(value, 0) == '{')
        return braced_value(value);
    if (at(value, 0) == '(')
        return inside_quotes(from(value, 1), span_of(")"));
    if (is_in(at(value, 0), "&;"))
        return NOTHING;
    /* In a connection string, a value may have spaces. */
    if (last(word->before) == ';' && holds(field, " ") && at(line, field.length) != '=')
        return field;
    return any_value(value);
}

/* A list of sentences is what a validator says of a field, and a map has names of its own. */
static struct span after_quoted_name(struct span value)
{
    struct span item = from(value, 1);
    if (at(value, 0) == '(')
        return inside_quotes(item, span_of(")"));
    if (at(value, 0) == '[' && take_quote(&item).length &&
        !holds(until(head(item, LOOKAHEAD_BYTES), QUOTES), " "))
        return inside_quotes(from(value, 1), span_of("]"));
    if (is_in(at(value, 0), "{["))
        return NOTHING;
    struct span number = until(head(value, LOOKAHEAD_BYTES), "," QUOTES);
    if (at(value, number.length) == ',')
        return any_value(number);
    return any_value(value);
}

static struct span after_scheme(struct span value)
{
    struct span scheme = until(head(value, NAME_BYTES), SPACES);
    struct span rest = from(value, scheme.length + 1);
    if (at(value, scheme.length) != ' ')
        return NOTHING;
    if (is_one_of(scheme, LIST("Digest", "OAuth", "AWS4-HMAC-SHA256")))
        return until(rest, "\r\n");
    bool is_known = is_one_of(scheme, LIST("Bearer", "Basic", "Token", "Negotiate", "NTLM"));
    return is_known || is_unlike_a_word(peek_value(rest)) ? any_value(rest) : NOTHING;
}

/* A colon is also the punctuation of a sentence, so the value must look like a secret. */
static struct span after_colon(const struct word *word, struct span value)
{
    struct span inner = value;
    bool is_quoted = take_quote(&inner).length;
    struct span first = peek_value(inner), next = from(inner, first.length);
    if (ends_with(word->text, "ookie") && holds(first, "="))
        return until(value, "\r\n");
    struct span credentials = ends_with(word->text, "uthorization") ? after_scheme(value) : NOTHING;
    if (credentials.length)
        return credentials;
    bool is_alone = is_quoted || !next.length || is_in(at(next, 0), "\r\n,;}");
    bool is_noun =
        is_one_of(word->text, LIST("token", "signature", "pass")) &&
        isalpha((unsigned char)last(
            trimmed(from(word->before, word->before.length - MIN(word->before.length, 2)), " ")));
    return is_unlike_a_word(first) || (is_alone && !is_noun) ? any_value(value) : NOTHING;
}

/* Finders */

/* As in ('X-Api-Key', '...'). Other names are as likely to be in a list of fields. */
static bool starts_header_pair(const struct word *word)
{
    struct span near = from(word->before, word->before.length - MIN(word->before.length, 3));
    return last(trimmed(near, QUOTES "b")) == '(' &&
           (holds(word->text, "-") || is_one_of(word->text, LIST("authorization", "cookie")));
}

static struct span find_named(const struct word *word)
{
    struct span rest = word->after;
    bool is_quoted = take_quote(&rest).length;
    skip_any(&rest, " ");
    bool is_spaced = last(head(word->after, word->after.length - rest.length)) == ' ';
    if (!is_in(at(rest, 0), "=:,") || starts_with(rest, "==") || starts_with(rest, "::") ||
        starts_with(rest, "://") || !names_secret(word))
        return NOTHING;
    char separator = span_take(&rest, 1).data[0];
    if (separator == '=' && skip(&rest, ">"))
        separator = ':';
    if (separator != '=' || is_spaced)
        skip_any(&rest, " \t");
    if (separator == '=')
        return after_equals(word, rest);
    if (separator == ',')
        return is_quoted && starts_header_pair(word) ? any_value(rest) : NOTHING;
    /* In "no such key 'token': try another", the colon is a sentence's. */
    struct span value = rest;
    bool is_data = take_quote(&value).length || !isalpha((unsigned char)at(value, 0));
    return is_quoted && is_data ? after_quoted_name(rest) : after_colon(word, rest);
}

/* The next argument of a command line, which is a shell's text or a list of strings. */
static struct span next_argument(struct span rest)
{
    if (take_quote(&rest).length && !skip(&rest, ","))
        return NOTHING;
    struct span value = rest;
    skip_any(&value, " ");
    struct span inner = value;
    if (!take_quote(&inner).length && value.length == rest.length)
        return NOTHING;
    return starts_with(inner, "--") ? NOTHING : value;
}

static struct span find_argument(const struct word *word)
{
    const char *flag = word->password_flag;
    if (at(word->text, 0) != '-')
        return NOTHING;
    if (flag && starts_with(word->text, flag) && word->text.length > strlen(flag))
        return bare_value((struct span){word->text.data + strlen(flag),
                                        word->text.length - strlen(flag) + word->after.length});
    struct span value = next_argument(word->after), inner = value, user;
    if (names_secret(word) || (flag && span_equals(word->text, flag)))
        return any_value(value);
    if (!span_equals(word->text, "-u") && !is_one_of(word->text, LIST("--user", "--proxy-user")))
        return NOTHING;
    take_quote(&inner);
    if (!holds(peek_value(inner), ":"))
        return NOTHING;
    value = any_value(value);
    return span_split(&value, ':', &user) ? value : NOTHING;
}

static struct span find_bearer(const struct word *word)
{
    struct span value = from(word->after, 1);
    if (at(word->after, 0) != ' ' || !is_one_of(word->text, LIST("Bearer", "Basic")))
        return NOTHING;
    struct span first = until(peek_value(value), QUOTES);
    return is_unlike_a_word(first) ? bare_value(until(value, SPACES QUOTES)) : NOTHING;
}

static struct span find_prefixed(const struct word *word)
{
    for (const char *const *prefix = key_prefixes; word->text.length >= KEY_LEAST && *prefix;
         prefix++) {
        if (starts_with(word->text, *prefix) && is_generated(word->text))
            return trimmed(word->text, ".");
    }
    return NOTHING;
}

static struct span find_private_key(const struct word *word)
{
    if (!ends_with(word->text, "-----BEGIN"))
        return NOTHING;
    struct span label = until(head(word->after, LOOKAHEAD_BYTES), "-\n");
    struct span body = from(word->after, label.length);
    if (!holds(label, "PRIVATE KEY") || !skip(&body, "-----"))
        return NOTHING;
    const char *end = body.length ? memmem(body.data, body.length, "-----END", 8) : NULL;
    return end ? head(body, (size_t)(end - body.data)) : body;
}

/* Whether what follows a colon is a port, rather than a password that starts with digits. */
static bool starts_with_port(struct span text, bool is_web)
{
    size_t digits = 0;
    while (digits <= PORT_DIGITS && isdigit((unsigned char)at(text, digits)))
        digits++;
    char next = at(text, digits);
    if (!next || is_in(next, SPACES))
        return true;
    if (!digits || digits > PORT_DIGITS)
        return false;
    if (!is_in(next, "/?#"))
        return is_in(next, QUOTES ",;:)>");
    struct span path = until(head(text, LOOKAHEAD_BYTES), "@" SPACES);
    return is_web || holds(path, "=") || at(text, path.length) != '@';
}

/* A password may hold any character, so it runs to the last "@" that could be followed by a host.
 */
static size_t password_length(struct span text)
{
    size_t length = 0;
    for (size_t i = 0; i < text.length && text.data[i] != '\n'; i++) {
        struct span rest = from(text, i);
        bool starts_query = text.data[i] == '?' &&
                            at(rest, 1 + first_word(head(from(rest, 1), NAME_BYTES)).length) == '=';
        if (starts_with(rest, "://") ||
            (length && (starts_query || is_in(text.data[i], SPACES QUOTES))))
            break;
        if (text.data[i] == '@')
            length = i;
    }
    return length;
}

static struct span find_in_url(const struct word *word)
{
    struct span rest = word->after;
    if (!skip(&rest, "://") || at(rest, 0) == '[')
        return NOTHING;
    struct span user = until(rest, ":/?#;" SPACES QUOTES), secret = from(rest, user.length + 1);
    bool is_web = is_one_of(word->text, LIST("http", "https", "ws", "wss"));
    bool has_colon = at(rest, user.length) == ':';
    if (has_colon && at(secret, 0) == '@' && !password_length(secret))
        return user;
    size_t length = has_colon && !starts_with_port(secret, is_web) ? password_length(secret) : 0;
    if (length)
        return is_generated(user) ? head(rest, user.length + 1 + length) : head(secret, length);
    struct span alone = until(user, "@");
    bool is_name = alone.length < KEY_LEAST && !is_unlike_a_word(alone);
    return alone.length == user.length || is_name ? NOTHING : alone;
}

/* Go's MySQL driver has no scheme: "user:password@tcp(host)/name". */
static struct span find_in_address(const struct word *word)
{
    if (at(word->after, 0) != ':')
        return NOTHING;
    struct span rest = until(head(from(word->after, 1), LOOKAHEAD_BYTES), SPACES);
    const char *end = rest.length ? memmem(rest.data, rest.length, "@tcp(", 5) : NULL;
    return end && !starts_with(rest, "//") ? head(rest, (size_t)(end - rest.data)) : NOTHING;
}

/* The path of such a URL is all that it takes to post there. */
static struct span find_in_webhook(const struct word *word)
{
    struct span path = word->after;
    bool is_hook = (span_equals(word->text, "hooks.slack.com") && skip(&path, "/services/")) ||
                   (span_equals(word->text, "discord.com") && skip(&path, "/api/webhooks/")) ||
                   (span_equals(word->text, "api.telegram.org") && skip(&path, "/bot"));
    return is_hook ? any_value(path) : NOTHING;
}

static struct span find_secret(const struct word *word)
{
    static struct span (*const finders[])(const struct word *word) = {
        find_prefixed, find_private_key, find_in_url,     find_named,
        find_argument, find_bearer,      find_in_address, find_in_webhook,
    };
    struct span secret = NOTHING;
    for (size_t i = 0; i < COUNT(finders) && !secret.length; i++)
        secret = finders[i](word);
    return secret;
}

static const char *password_flag_of(struct span program)
{
    if (is_one_of(program, LIST("mysql", "mysqldump", "mysqladmin", "mariadb", "sshpass", "mongosh",
                                "mongodump", "login")))
        return "-p";
    return span_equals(program, "redis-cli") ? "-a" : NULL;
}

void scrub_secrets(struct span text, struct buffer *out)
{
    struct word word = {0};
    size_t copied = 0;
    for (size_t next = 0; next < text.length;) {
        word.text = first_word(from(text, next));
        if (!word.text.length) {
            /* In a string's repr, the letter of an escape is no part of the next word. */
            next += text.data[next] == '\\' && is_in(at(text, next + 1), "nrt") ? 2 : 1;
            continue;
        }
        word.before = head(text, next);
        next += word.text.length;
        word.after = from(text, next);
        word.password_flag = password_flag_of(word.text) ?: word.password_flag;
        struct span secret = find_secret(&word);
        if (!secret.length)
            continue;
        size_t start = (size_t)(secret.data - text.data);
        buffer_add(out, from(head(text, start), copied));
        buffer_add_text(out, "[redacted]");
        next = copied = start + secret.length;
    }
    buffer_add(out, from(text, copied));
}
