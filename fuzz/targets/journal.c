/* A saved journal. */
#include "harness.h"

#include "gate/journal.h"

void fuzz(struct span input)
{
    scoped(journal_free) struct journal first = {0};
    scoped(journal_free) struct journal second = {0};
    scoped_buffer saved = {0};
    scoped_buffer saved_again = {0};
    struct error err;
    if (journal_load(&first, input, &err) < 0)
        return;
    scoped_json run = json_string(first.run.text);
    require_writable(run); /* it goes into the audit log */
    journal_save(&first, first.run.text, &saved);
    require(journal_load(&second, buffer_span(&saved), &err) == 0);
    journal_save(&second, second.run.text, &saved_again);
    require(same_buffers(&saved, &saved_again));
    for (struct effect *effect = first.first; effect; effect = effect->next)
        require(journal_claim(&first, effect->call) == effect);
    require(!first.first || !journal_claim(&first, first.first->call));
}
