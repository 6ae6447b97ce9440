/* The Unicode properties of "\p{...}". */
#include "json/regex/reader.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>

/* From 10.40 on, a script's name alone means Script_Extensions. */
#define SCRIPT (PCRE2_MINOR >= 40 ? "sc:" : "")

/* PCRE2 knows the general categories only by their short names. */
static const struct {
    const char *brief, *full;
} categories[] = {
    {"C", "Other"},
    {"Cc", "Control"},
    {"Cc", "cntrl"},
    {"Cf", "Format"},
    {"Cn", "Unassigned"},
    {"Co", "Private_Use"},
    {"Cs", "Surrogate"},
    {"L", "Letter"},
    {"L&", "LC"},
    {"L&", "Cased_Letter"},
    {"Ll", "Lowercase_Letter"},
    {"Lm", "Modifier_Letter"},
    {"Lo", "Other_Letter"},
    {"Lt", "Titlecase_Letter"},
    {"Lu", "Uppercase_Letter"},
    {"M", "Mark"},
    {"M", "Combining_Mark"},
    {"Mc", "Spacing_Mark"},
    {"Me", "Enclosing_Mark"},
    {"Mn", "Nonspacing_Mark"},
    {"N", "Number"},
    {"Nd", "Decimal_Number"},
    {"Nd", "digit"},
    {"Nl", "Letter_Number"},
    {"No", "Other_Number"},
    {"P", "Punctuation"},
    {"P", "punct"},
    {"Pc", "Connector_Punctuation"},
    {"Pd", "Dash_Punctuation"},
    {"Pe", "Close_Punctuation"},
    {"Pf", "Final_Punctuation"},
    {"Pi", "Initial_Punctuation"},
    {"Po", "Other_Punctuation"},
    {"Ps", "Open_Punctuation"},
    {"S", "Symbol"},
    {"Sc", "Currency_Symbol"},
    {"Sk", "Modifier_Symbol"},
    {"Sm", "Math_Symbol"},
    {"So", "Other_Symbol"},
    {"Z", "Separator"},
    {"Zl", "Line_Separator"},
    {"Zp", "Paragraph_Separator"},
    {"Zs", "Space_Separator"},
};

static char *category_named(struct span name)
{
    for (size_t i = 0; i < COUNT(categories); i++) {
        if (span_equals(name, categories[i].brief) || span_equals(name, categories[i].full))
            return string_copy(categories[i].brief);
    }
    return NULL;
}

static char *if_known(const char *prefix, struct span name)
{
    for (size_t i = 0; i < name.length; i++) {
        if (!isalnum((unsigned char)name.data[i]) && name.data[i] != '_')
            return NULL;
    }
    int problem;
    PCRE2_SIZE offset;
    scoped_string text = span_copy(name);
    scoped_string source = string_format("\\p{%s%s}", prefix, text);
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED, PCRE2_UTF, &problem,
                                     &offset, NULL);
    char *known = code ? string_format("%s%s", prefix, text) : NULL;
    pcre2_code_free(code);
    return known;
}

/* For free(), or NULL. Go and Rust take a script's name alone. */
static char *property_named(struct span name)
{
    struct span key;
    if (!span_split(&name, '=', &key))
        return category_named(name) ?: if_known(SCRIPT, name) ?: if_known("", name);
    if (span_equals(key, "General_Category") || span_equals(key, "gc"))
        return category_named(name);
    if (span_equals(key, "Script") || span_equals(key, "sc"))
        return if_known(SCRIPT, name);
    if (span_equals(key, "Script_Extensions") || span_equals(key, "scx"))
        return if_known("scx:", name);
    return NULL;
}

int pattern_add_property(struct span name, bool is_negated, struct buffer *out, struct error *err)
{
    bool is_opposite = span_equals(name, "Assigned");
    scoped_string property = property_named(is_opposite ? span_of("Unassigned") : name);
    scoped_string shown = span_copy(name);
    if (!property)
        return fail_config(err, 0, "'%.100s' is not a Unicode property that Cloche knows", shown);
    buffer_add_format(out, "\\%c{%s}", is_negated != is_opposite ? 'P' : 'p', property);
    return 0;
}
