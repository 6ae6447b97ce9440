#include "agent/prompt.h"

#include "agent/transcript.h"
#include "tools/stubs.h"

#include <string.h>

#define OUTPUT_SHOWN 4000
#define NOTE_SHOWN 600
#define CALL_SHOWN 240
#define CALLS_SHOWN 30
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

static void add_call(struct buffer *out, const json_t *call)
{
    scoped_buffer text = {0};
    transcript_add_plain(&text, json_object_get(call, "tool"));
    buffer_add_byte(&text, ' ');
    value_dump(json_object_get(call, "args"), &text);
    buffer_add_format(out, "\n- %s: ", json_string_value(json_object_get(call, "status")));
    transcript_add_short(out, buffer_span(&text), CALL_SHOWN);
}

/* The latest of the calls whose status is among the words of `statuses`. */
static void add_calls(struct buffer *out, const char *title, const json_t *calls,
                      const char *statuses)
{
    scoped_json chosen = json_array();
    size_t i;
    json_t *call;
    json_array_foreach (calls, i, call) {
        if (strstr(statuses, json_string_value(json_object_get(call, "status"))))
            json_array_append(chosen, call);
    }
    size_t count = json_array_size(chosen), skipped = count > CALLS_SHOWN ? count - CALLS_SHOWN : 0;
    if (count)
        buffer_add_format(out, "\n%s", title);
    if (skipped)
        buffer_add_format(out, "\n- (%zu earlier ones)", skipped);
    for (i = skipped; i < count; i++)
        add_call(out, json_array_get(chosen, i));
}

void prompt_add_failure(struct buffer *out, const struct result *result, const json_t *effects)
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
    add_calls(out, "Calls that are already done:", effects, "done");
    add_calls(out, "Calls that may or may not have taken effect:", effects, "unknown");
    add_calls(out, "Calls that were not done:", json_object_get(fields, "calls"),
              "failed invalid denied expired refused");
}

const char *prompt_advice(const char *status, bool has_effects)
{
    if (strcmp(status, "cut_off") == 0)
        return "Reply with a shorter program, in a single ```python block, and nothing else.";
    if (strcmp(status, "no_code") == 0 || strcmp(status, "no_answer") == 0)
        return "Reply with a program that calls final_answer(value), in a single ```python block.";
    return has_effects ? AGAIN " Keep the calls that are already done, with the very same "
                               "arguments: they will return their earlier results, and will not "
                               "take effect again."
                       : AGAIN;
}
