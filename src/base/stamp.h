/* Ids and times of day, for records. */
#pragma once

struct stamp {
    char text[48];
};

/* `prefix`, a dash and 16 random hex digits. */
struct stamp stamp_id(const char *prefix);
/* Now, in UTC: 2026-01-31T09:30:00.250Z. The day is its first STAMP_DAY_LENGTH characters. */
struct stamp stamp_now(void);
#define STAMP_DAY_LENGTH 10
