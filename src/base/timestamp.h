/* The time of day, as logs and results spell it. */
#pragma once

struct timestamp {
    char text[32];
};

/* In UTC: 2026-01-31T09:30:00.250Z. The day is its first TIMESTAMP_DAY_LENGTH characters. */
struct timestamp timestamp_now(void);
#define TIMESTAMP_DAY_LENGTH 10
