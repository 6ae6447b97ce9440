#include "agent/prompt.h"

#include "agent/transcript.h"
#include "gate/approval/edit.h"
#include "gate/replay/summary.h"
#include "tools/stubs.h"

#include <string.h>
#include <sys/param.h>

#define OUTPUT_SHOWN 4000
#define NOTE_SHOWN 600
#define CALL_SHOWN 240
#define EFFECTS_SHOWN 6000 /* in all: a repair must spell them out again */
#define EDITS_SHOWN 30
#define NOTES_SHOWN 12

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

static void add_section(struct buffer *out, const char *title, struct span text, size_t most)
{
    if (!text.length)
        return;
    buffer_add_format(out, "\n%s", title);
    transcript_add_short(out, text, most);
}

static void add_string(struct buffer *out, const char *title, const json_t *string, size_t most)
{
    scoped_buffer text = {0};
    transcript_add_plain(&text, string);
    add_section(out, title, buffer_span(&text), most);
}

static void add_call(struct buffer *out, const char *indent, const json_t *call, size_t most)
{
    const json_t *edit = json_object_get(call, "edited");
    scoped_buffer text = {0};
    transcript_add_plain(&text, json_object_get(call, "tool"));
    buffer_add_byte(&text, ' ');
    value_dump(json_object_get(call, "args"), &text);
    buffer_add_format(out, "\n%s%s: ", indent, value_text(json_object_get(call, "status")));
    transcript_add_short(out, buffer_span(&text), most);
    buffer_add_text(out, edit ? ", of which a reviewer changed " : "");
    edit_add_text(edit, out);
}

void prompt_add_calls(struct buffer *out, const char *indent, const json_t *summary,
                      const char *group)
{
    const json_t *latest = json_object_get(json_object_get(summary, group), "latest");
    size_t shown = json_array_size(latest), skipped = summary_count(summary, group) - shown;
    if (skipped)
        buffer_add_format(out, "\n%s(%zu earlier ones)", indent, skipped);
    for (size_t i = 0; i < shown; i++)
        add_call(out, indent, json_array_get(latest, i),
                 strcmp(group, "not_done") == 0 ? CALL_SHOWN
                                                : MAX(CALL_SHOWN, EFFECTS_SHOWN / shown));
}

static bool add_group(struct buffer *out, const json_t *summary, const char *group,
                      const char *title)
{
    if (!summary_count(summary, group))
        return false;
    buffer_add_format(out, "\n%s", title);
    prompt_add_calls(out, "- ", summary, group);
    return true;
}

bool prompt_add_unknown(struct buffer *out, const json_t *summary)
{
    return add_group(out, summary, "unknown", "Calls that may or may not have taken effect:");
}

bool prompt_add_effects(struct buffer *out, const json_t *summary)
{
    bool has_done = add_group(out, summary, "done", "Calls that are already done:");
    return prompt_add_unknown(out, summary) || has_done;
}

static void add_summary(struct buffer *out, const json_t *summary)
{
    prompt_add_effects(out, summary);
    add_group(out, summary, "not_done", "Calls that were not done:");
}

bool prompt_add_earlier_effects(struct buffer *out, const json_t *summary)
{
    if (!summary_effects(summary))
        return false;
    buffer_add_text(out, "(An earlier program was left unfinished.");
    add_summary(out, summary);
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
        transcript_add_plain(out, json_object_get(call, "tool"));
        buffer_add_text(out, ", before it ran: ");
        edit_add_text(edit, out);
        buffer_add_byte(out, '.');
    }
    if (count > EDITS_SHOWN)
        buffer_add_format(out, "\nSo were %zu more.", count - EDITS_SHOWN);
    return count;
}

void prompt_add_failure(struct buffer *out, const struct result *result)
{
    const json_t *fields = result->fields, *notes = json_object_get(fields, "notes");
    buffer_add_format(out, "The program ended with the status %s (exit code %d).", result->status,
                      result->exit_code);
    add_section(out, "stdout:\n", result->output[0], OUTPUT_SHOWN);
    add_section(out, "stderr:\n", result->output[1], OUTPUT_SHOWN);
    if (!result->output[1].length)
        add_string(out, "", json_object_get(json_object_get(fields, "error"), "traceback"),
                   OUTPUT_SHOWN);
    for (size_t i = 0; i < json_array_size(notes) && i < NOTES_SHOWN; i++)
        add_string(out, "", json_array_get(notes, i), NOTE_SHOWN);
    add_summary(out, result->summary);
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
