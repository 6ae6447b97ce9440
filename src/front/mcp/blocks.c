#include "front/mcp/blocks.h"

#include <string.h>

json_t *block_of_text(struct span text)
{
    return json_pack("{ss so}", "type", "text", "text", value_from_text(text));
}

const char *image_type(struct span start)
{
    static const struct {
        size_t offset;
        const char *mark, *type;
    } kinds[] = {
        {0, "\x89PNG\r\n\x1a\n", "image/png"},
        {0, "\xff\xd8\xff", "image/jpeg"},
        {0, "GIF87a", "image/gif"},
        {0, "GIF89a", "image/gif"},
        {8, "WEBPVP8", "image/webp"},
    };
    for (size_t i = 0; i < COUNT(kinds); i++) {
        struct span rest = start;
        span_take(&rest, kinds[i].offset);
        if (span_equals(span_take(&rest, strlen(kinds[i].mark)), kinds[i].mark))
            return kinds[i].type;
    }
    return NULL;
}

json_t *block_of_image(struct span bytes)
{
    const char *type = bytes.length <= IMAGE_BYTES_MAX ? image_type(bytes) : NULL;
    return type ? json_pack("{ss ss so}", "type", "image", "mimeType", type, "data",
                            value_from_bytes(bytes))
                : NULL;
}
