#include "agent/prompt.h"

#include "gate/approval/edit.h"
#include "gate/replay/summary.h"
#include "sandbox/result_text.h"
#include "tools/stubs.h"

#include <string.h>

#define EDITS_SHOWN 30

/* It says nothing of budgets: a model that knows a cap drops data to fit it. */
#define TASK \
    "Answer the user's request by writing one complete Python program. It runs in a fresh " \
    "sandbox, where nothing of an earlier program is left.\n\n" \
    "- Reply with the program in a single ```python block.\n" \
    "- End it with final_answer(value). The user sees that value, and nothing else.\n" \
    "- Do all the work in the program, and make up no data. If there is nothing to work out, " \
    "pass your reply to final_answer as text.\n"

#define TOOLS \
    "- The tools below are already defined: call them as shown, and neither import nor define " \
    "them. They return plain Python data.\n" \
    "- A call that fails raises ToolError. One that is not permitted raises ToolDenied, and must " \
    "not be tried another way.\n\n" \
    "Tools:\n\n"

#define KEEP \
    " Keep the calls that are already done, with the very same arguments and before any new call " \
    "to their tool: they will return their earlier results, and will not take effect again."

#define AGAIN "Reply with the whole program, corrected, in a single ```python block."

void prompt_add_task(struct buffer *out, const struct toolset *tools, struct span instructions)
{
    buffer_add(out, instructions);
    buffer_add_text(out, instructions.length ? "\n\n" TASK : TASK);
    buffer_add_text(out, tools->count ? TOOLS : "");
    stubs_add(tools, out);
}

bool prompt_add_earlier_effects(struct buffer *out, const json_t *summary)
{
    if (!summary_effects(summary))
        return false;
    buffer_add_text(out, "(An earlier program was left unfinished.");
    result_text_add_effects(summary, out);
    result_text_add_calls(summary, "not_done", out);
    buffer_add_text(out, "\nIf your program uses those tools:" KEEP ")");
    return true;
}

bool prompt_add_edits(struct buffer *out, const struct result *result)
{
    size_t i, count = 0;
    const json_t *call;
    json_array_foreach (json_object_get(result->fields, "calls"), i, call) {
        const json_t *edit = json_object_get(call, "edited");
        if (!edit || !value_is(json_object_get(call, "status"), "done") || count++ >= EDITS_SHOWN)
            continue;
        buffer_add_format(out, "%sA reviewer changed call %zu, to ", count > 1 ? "\n" : "", i + 1);
        value_add_text(json_object_get(call, "tool"), out);
        buffer_add_text(out, ", before it ran: ");
        edit_add_text(edit, out);
        buffer_add_byte(out, '.');
    }
    if (count > EDITS_SHOWN)
        buffer_add_format(out, "\nSo were %zu more.", count - EDITS_SHOWN);
    return count;
}

const char *prompt_advice(const char *status, bool has_effects)
{
    if (strcmp(status, "cut_off") == 0)
        return "Reply with a shorter program, in a single ```python block, and nothing else.";
    if (strcmp(status, "no_code") == 0 || strcmp(status, "no_answer") == 0)
        return "Reply with a program that calls final_answer(value), in a single ```python block.";
    if (strcmp(status, "edited") == 0)
        return "The answer must tell what was really done, which tools.edits lists too. " AGAIN
            KEEP;
    return has_effects ? AGAIN KEEP : AGAIN;
}
