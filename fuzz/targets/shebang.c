/* The start of a program, and again as a folder on the way to its interpreter. */
#include "harness.h"

#include "sandbox/language.h"

static const char *guess(const char *path, const char *code)
{
    return language_guess(path, code)->names[0];
}

void fuzz(struct span input)
{
    scoped_string text = span_copy(input);
    require(strncmp(text, "#!", 2) == 0 || strcmp(guess("a.js", text), "javascript") == 0);
    require(guess(text, text));
    text[strcspn(text, " \t\r\n")] = '\0';
    scoped_string direct = string_format("#!/%s/bash -e\r\n", text);
    scoped_string by_env = string_format("#! /%s/env\tbash\r\n", text);
    require(strcmp(guess("a", direct), "bash") == 0 && strcmp(guess("a", by_env), "bash") == 0);
}
