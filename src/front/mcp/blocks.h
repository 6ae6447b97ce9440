/* The content blocks of our results. Their text is well formed, whatever a program printed. */
#pragma once

#include "json/value.h"

/* In base64 this is 5 MB, the most that the common model APIs take. */
#define IMAGE_BYTES_MAX 3750000

json_t *block_of_text(struct span text);
/* The MIME type of a PNG, JPEG, GIF or WebP, by how it starts. Else NULL. */
const char *image_type(struct span start);
/* NULL unless it is such an image, and not too large. */
json_t *block_of_image(struct span bytes);
