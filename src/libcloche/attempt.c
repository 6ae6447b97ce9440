#include "libcloche/attempt.h"

#include <stdatomic.h>
#include <stdlib.h>

struct attempt {
    atomic_size_t ref_count;
    atomic_bool is_claimed;
    struct buffer journal;
};

struct attempt *attempt_new(void)
{
    return attempt_share(memory_new(sizeof(struct attempt)));
}

struct attempt *attempt_share(struct attempt *attempt)
{
    atomic_fetch_add(&attempt->ref_count, 1);
    return attempt;
}

void attempt_release(struct attempt *attempt)
{
    if (atomic_fetch_sub(&attempt->ref_count, 1) > 1)
        return;
    buffer_free(&attempt->journal);
    free(attempt);
}

int attempt_claim(struct attempt *attempt, struct error *err)
{
    if (atomic_exchange(&attempt->is_claimed, true))
        return fail_config(err, 0, "resume: another run is resuming that one right now");
    return 0;
}

struct span attempt_journal(const struct attempt *attempt)
{
    return buffer_span(&attempt->journal);
}

void attempt_update(struct attempt *attempt, struct span bytes, bool is_whole)
{
    if (is_whole)
        buffer_free(&attempt->journal);
    buffer_add(&attempt->journal, bytes);
}

void attempt_unclaim(struct attempt *attempt)
{
    atomic_store(&attempt->is_claimed, false);
}
