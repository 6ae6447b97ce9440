/* Random ids. */
#pragma once

struct id {
    char text[48];
};

/* `prefix`, a dash and 16 random hex digits. */
struct id id_new(const char *prefix);
