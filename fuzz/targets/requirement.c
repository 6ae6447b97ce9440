/* What a model asks to have installed. pip must not take it for an option, a path or a URL. */
#include "harness.h"

#include "service/packages/requirements.h"

#include <ctype.h>
#include <fnmatch.h>

void fuzz(struct span input)
{
    scoped_strings names = {0};
    scoped_strings allowed = {0};
    struct error err;
    strings_add(&names, span_copy(input));
    strings_add(&allowed, string_copy("rich"));
    strings_add(&allowed, string_copy("Types_*"));
    if (requirements_check(&names, &allowed, &err) < 0)
        return;
    const char *text = names.items[0];
    require(!strpbrk(text, "/\\:@;#$\t\r\n") && !strstr(text, " -"));
    require(fnmatch("*.whl", text, FNM_CASEFOLD) && fnmatch("*.tar.gz", text, FNM_CASEFOLD));
    require((strncasecmp(text, "rich", 4) == 0 && strchr("[ <>=!~", text[4])) ||
            (strncasecmp(text, "types", 5) == 0 && ispunct((unsigned char)text[5])));
}
