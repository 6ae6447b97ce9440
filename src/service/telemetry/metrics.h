/* What a server tells Prometheus. No client and no program can choose a label, so the number
 * of series is bounded. */
#pragma once

#include "sandbox/run/result.h"

#define HISTOGRAM_BUCKETS 10

struct histogram {
    uint64_t within[HISTOGRAM_BUCKETS], count;
    double sum;
};

/* All is private. */
struct metrics {
    char *labels;                                 /* the operator's, each followed by a comma */
    json_t *runs, *calls, *approvals, *responses; /* counts, by the value of their one label */
    struct histogram seconds, peak_bytes;
    double cpu_seconds;
    uint64_t network_refusals;
};

void metrics_init(struct metrics *metrics, const json_t *labels);
/* `result` is NULL if nothing ran. */
void metrics_count_run(struct metrics *metrics, const struct result *result,
                       const struct call_list *calls);
void metrics_count_approval(struct metrics *metrics, const char *outcome);
/* `status` is 0 if the client left before the answer. */
void metrics_count_response(struct metrics *metrics, unsigned status);
void metrics_free(struct metrics *metrics);
