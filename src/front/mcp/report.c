#include "front/mcp/report.h"

#include "agent/prompt.h"
#include "agent/transcript.h"
#include "front/mcp/blocks.h"
#include "gate/replay/summary.h"

#include <string.h>
#include <sys/param.h>

#define OUTPUT_BYTES 8000
#define LIST_BYTES 2000
#define INDENT_BYTES 200
#define IMAGES_SHOWN 10

static void add_section(struct buffer *out, const char *title, struct span text, size_t most)
{
    size_t indent = 0; /* which is kept, or the header of a table would slip */
    while (indent < MIN(text.length, INDENT_BYTES) && text.data[indent] == ' ')
        indent++;
    if (!text.length)
        return;
    buffer_add_format(out, "%s%*s", title, (int)indent, "");
    transcript_add_short(out, text, most);
    buffer_add_byte(out, '\n');
}

static void add_strings(struct buffer *out, const char *title, const json_t *list,
                        const char *separator)
{
    scoped_buffer text = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        buffer_add_text(&text, i ? separator : "");
        value_add_text(json_array_get(list, i), &text);
    }
    add_section(out, title, buffer_span(&text), LIST_BYTES);
}

static void add_output(struct buffer *out, const struct result *result)
{
    const json_t *value = value_member(result->fields, "value");
    struct span errors = result->output[1];
    scoped_buffer traceback = {0};
    scoped_buffer shown = {0};
    value_add_text(json_object_get(json_object_get(result->fields, "error"), "traceback"),
                   &traceback);
    add_section(out, "stdout:\n", result->output[0], OUTPUT_BYTES);
    add_section(out, "stderr:\n", errors, OUTPUT_BYTES);
    if (!memmem(errors.data, errors.length, buffer_data(&traceback), traceback.length))
        add_section(out, "", buffer_span(&traceback), OUTPUT_BYTES);
    /* Text of several lines, such as the repr of a table, reads better as it is. */
    bool has_lines = strchr(value_text(value), '\n');
    if (value)
        (has_lines ? value_add_text : value_dump)(value, &shown);
    add_section(out, has_lines ? "value:\n" : "value: ", buffer_span(&shown), OUTPUT_BYTES);
}

void report_add_effects(struct buffer *out, const json_t *summary)
{
    prompt_add_calls(out, "  ", summary, "done");
    prompt_add_calls(out, "  ", summary, "unknown");
}

static void add_call_counts(struct buffer *out, const json_t *calls)
{
    const char *separator = "tool calls: ";
    for (enum call_status status = 0; status <= CALL_REPLAYED; status++) {
        size_t count = 0;
        for (size_t i = 0; i < json_array_size(calls); i++)
            count += value_is(json_object_get(json_array_get(calls, i), "status"),
                              call_status_name(status));
        if (count)
            buffer_add_format(out, "%s%zu %s", separator, count, call_status_name(status));
        separator = count ? ", " : separator;
    }
    buffer_add_text(out, json_array_size(calls) ? "\n" : "");
}

static void add_calls(struct buffer *out, const json_t *summary)
{
    if (summary_effects(summary)) {
        buffer_add_text(out, "effects so far:");
        report_add_effects(out, summary);
        buffer_add_byte(out, '\n');
    }
    if (summary_count(summary, "not_done")) {
        buffer_add_text(out, "not done:");
        prompt_add_calls(out, "  ", summary, "not_done");
        buffer_add_byte(out, '\n');
    }
}

static json_t *image_in(const json_t *display)
{
    const char *type;
    const json_t *form;
    json_object_foreach ((json_t *)display, type, form) {
        scoped_buffer bytes = {0};
        bool is_image = strncmp(type, "image/", strlen("image/")) == 0;
        json_t *block =
            is_image && value_add_bytes(form, &bytes) ? block_of_image(buffer_span(&bytes)) : NULL;
        if (block)
            return block;
    }
    return NULL;
}

/* A display with no image is shown by its plain text, unless that is only the value again. */
static void add_displays(struct buffer *out, const json_t *fields, json_t *images)
{
    scoped_buffer texts = {0};
    size_t i, left_out = 0;
    const json_t *display;
    json_array_foreach (json_object_get(fields, "displays"), i, display) {
        const json_t *plain = json_object_get(display, "text/plain");
        json_t *image = json_array_size(images) < IMAGES_SHOWN ? image_in(display) : NULL;
        if (image) {
            json_array_append_new(images, image);
        } else if (!plain || json_object_get(display, "image/png")) {
            left_out++;
        } else if (!json_equal(plain, json_object_get(fields, "value"))) {
            value_add_text(plain, &texts);
            buffer_add_byte(&texts, '\n');
        }
    }
    add_section(out, "displayed:\n", buffer_span(&texts), OUTPUT_BYTES);
    if (left_out)
        buffer_add_format(out,
                          "note: %zu displays are left out. A result shows plain text, and %d PNG, "
                          "JPEG, GIF or WebP images of up to %d bytes.\n",
                          left_out, IMAGES_SHOWN, IMAGE_BYTES_MAX);
}

json_t *report_content(const struct result *result, const char *note)
{
    const json_t *fields = result->fields, *calls = json_object_get(fields, "calls");
    json_t *content = json_array();
    scoped_buffer text = {0};
    buffer_add_format(&text, "status: %s", result->status);
    if (result->exit_code)
        buffer_add_format(&text, " (exit code %d)", result->exit_code);
    buffer_add_byte(&text, '\n');
    add_output(&text, result);
    add_displays(&text, fields, content);
    add_strings(&text, "files: ", json_object_get(fields, "files"), ", ");
    add_call_counts(&text, calls);
    add_calls(&text, result->summary);
    add_strings(&text, "note: ", json_object_get(fields, "notes"), "\nnote: ");
    add_section(&text, "note: ", span_of(note ? note : ""), LIST_BYTES);
    buffer_add_format(&text, "id: %s", value_text(json_object_get(fields, "id")));
    json_array_insert_new(content, 0, block_of_text(buffer_span(&text)));
    return content;
}
