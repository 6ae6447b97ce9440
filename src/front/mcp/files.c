/* read_file, write_file and list_files. */
#include "base/text.h"
#include "front/mcp/blocks.h"
#include "front/mcp/catalog.h"
#include "loop/timer.h"
#include "sandbox/transfer.h"
#include "json/read.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define SHOWN_BYTES 30000 /* a multiple of three, so that pieces in base64 can be joined */
#define OFFSET_MAX ((uint64_t)1 << 53)
#define PATH "\"path\": {\"type\": \"string\", \"description\": \"Relative to /workspace.\"}"
#define ENCODING "\"encoding\": {\"type\": \"string\", \"enum\": [\"utf-8\", \"base64\"]}"

struct handling {
    struct errand *errand;
    struct transfer *transfer;
    void (*conclude)(struct handling *handling);
    struct buffer bytes; /* that have come, or are to go */
    uint64_t offset, passed;
    bool has_enough; /* so the transfer is being cut short */
    struct timer *timer;
};

static bool wants_base64(const struct errand *errand)
{
    return strcmp(errand_text(errand, "encoding"), "base64") == 0;
}

static bool is_image(const struct handling *handling)
{
    return handling->errand->offer == &read_file_offer && !handling->offset &&
           !wants_base64(handling->errand) && image_type(buffer_span(&handling->bytes));
}

static void cut_short(void *owner)
{
    transfer_cancel(((struct handling *)owner)->transfer);
}

static void on_data(void *owner, struct span bytes)
{
    struct handling *handling = owner;
    struct error unused;
    size_t length = bytes.length;
    handling->passed += span_take(&bytes, handling->offset - handling->passed).length;
    buffer_add(&handling->bytes, bytes);
    handling->has_enough =
        handling->bytes.length > (is_image(handling) ? IMAGE_BYTES_MAX : SHOWN_BYTES);
    if (handling->has_enough)
        timer_set(handling->timer, 0, cut_short);
    else
        transfer_consumed(handling->transfer, length, &unused);
}

static void on_wants_data(void *owner)
{
    struct handling *handling = owner;
    struct error unused;
    struct span rest = buffer_span(&handling->bytes);
    span_take(&rest, handling->passed);
    handling->passed += rest.length;
    transfer_write(handling->transfer, rest, &unused);
}

static void handling_free(struct handling *handling)
{
    timer_free(handling->timer);
    buffer_free(&handling->bytes);
    free(handling);
}

static void on_finished(void *owner, const struct error *failure, int errnum)
{
    struct handling *handling = owner;
    if (failure && !handling->has_enough)
        errand_fail(handling->errand, failure);
    else
        handling->conclude(handling);
    handling_free(handling);
}

/* Takes what `model` holds. */
static int start(struct handling model, enum channel_kind kind, struct error *err)
{
    static const struct transfer_client client = {on_data, on_wants_data, on_finished};
    struct errand *errand = model.errand;
    struct sandbox *sandbox = errand->desk->sandbox;
    struct handling *handling = errand->work = memory_new(sizeof *handling);
    *handling = model;
    handling->timer = timer_new(&sandbox->engine->loop, handling);
    scoped_string path = errand_text(errand, "path")[0]
                             ? read_name(json_object_get(errand->args, "path"), err)
                             : string_copy(".");
    handling->transfer = path ? transfer_start(sandbox, kind, path, &client, handling, err) : NULL;
    if (handling->transfer)
        return 0;
    handling_free(handling);
    return -1;
}

static void cancel(struct errand *errand)
{
    cut_short(errand->work);
}

static bool is_text(struct span bytes)
{
    while (bytes.length) {
        if (text_next(&bytes) <= 0)
            return false;
    }
    return true;
}

static void show_part(struct handling *handling)
{
    bool as_base64 = wants_base64(handling->errand);
    struct span rest = buffer_span(&handling->bytes), part = span_take(&rest, SHOWN_BYTES);
    if (rest.length && !as_base64)
        part.length = text_whole_length(part);
    scoped_json encoded = as_base64 ? value_from_bytes(part) : NULL;
    json_t *content =
        json_pack("[o]", block_of_text(encoded ? span_of(value_text(encoded)) : part));
    scoped_buffer notes = {0};
    if (!as_base64 && !is_text(part))
        buffer_add_text(&notes, "note: It is not all UTF-8 text; base64 gives the exact bytes.\n");
    if (rest.length)
        buffer_add_format(&notes, "note: The file goes on at offset %" PRIu64 ".\n",
                          handling->offset + part.length);
    if (notes.length)
        json_array_append_new(content, block_of_text(buffer_span(&notes)));
    errand_finish(handling->errand, content, false);
}

static void show_file(struct handling *handling)
{
    struct error err;
    if (!is_image(handling)) {
        show_part(handling);
    } else if (handling->has_enough) {
        error_set(&err, ERROR_CONFIG, 0, "the image is over %d bytes; scale it down first",
                  IMAGE_BYTES_MAX);
        errand_fail(handling->errand, &err);
    } else {
        errand_finish(handling->errand,
                      json_pack("[o]", block_of_image(buffer_span(&handling->bytes))), false);
    }
}

static int read_file(struct errand *errand, struct error *err)
{
    struct handling model = {errand, .conclude = show_file};
    const json_t *offset = json_object_get(errand->args, "offset");
    if (offset && read_count(offset, 0, OFFSET_MAX, &model.offset, err) < 0)
        return fail_within(err, "offset");
    return start(model, CHANNEL_DOWNLOAD, err);
}

static void confirm(struct handling *handling)
{
    scoped_string text = string_format("Wrote %zu bytes.", handling->bytes.length);
    errand_say(handling->errand, span_of(text));
}

static int write_file(struct errand *errand, struct error *err)
{
    struct handling model = {errand, .conclude = confirm};
    const json_t *content = json_object_get(errand->args, "content");
    if (!wants_base64(errand))
        value_add_text(content, &model.bytes);
    else if (!value_add_bytes(content, &model.bytes))
        return fail_config(err, 0, "the content is not base64");
    return start(model, CHANNEL_UPLOAD, err);
}

static void show_names(struct handling *handling)
{
    struct span all = buffer_span(&handling->bytes), rest = span_take(&all, SHOWN_BYTES), name;
    scoped_buffer text = {0};
    while (span_split(&rest, '\0', &name))
        buffer_add_format(&text, "%s%s", text.length ? "\n" : "", name.data);
    if (all.length)
        buffer_add_text(&text, "\nnote: There are more. Narrow the list with run_shell.");
    errand_say(handling->errand, text.length ? buffer_span(&text) : span_of("(no files)"));
}

static int list_files(struct errand *errand, struct error *err)
{
    bool is_recursive = json_is_true(json_object_get(errand->args, "recursive"));
    return start((struct handling){errand, .conclude = show_names},
                 is_recursive ? CHANNEL_LIST_ALL : CHANNEL_LIST, err);
}

const struct offer read_file_offer = {
    .name = "read_file",
    .description = "Reads a file in the sandbox: an image, or 30,000 bytes from an offset.",
    .parameters = PATH ", \"offset\": {\"type\": \"integer\", \"minimum\": 0}, " ENCODING,
    .required = "\"path\"",
    .read_only = true,
    .in_sandbox = true,
    .begin = read_file,
    .cancel = cancel,
};

const struct offer write_file_offer = {
    .name = "write_file",
    .description = "Writes a whole file in the sandbox, and makes its folders.",
    .parameters = PATH ", \"content\": {\"type\": \"string\"}, " ENCODING,
    .required = "\"path\", \"content\"",
    .in_sandbox = true,
    .begin = write_file,
    .cancel = cancel,
};

const struct offer list_files_offer = {
    .name = "list_files",
    .description = "Lists a folder in the sandbox, or all the files beneath it.",
    .parameters = PATH ", \"recursive\": {\"type\": \"boolean\"}",
    .required = "",
    .read_only = true,
    .in_sandbox = true,
    .begin = list_files,
    .cancel = cancel,
};
