/* Carries through Jansson, unchanged, the JSON that it would refuse or alter.
 *
 * Before Jansson reads foreign text, each NUL and lone surrogate in a string becomes LOSSLESS_MARK
 * and four hex digits, and so does LOSSLESS_MARK itself. Each number that is not a small integer
 * becomes a string: LOSSLESS_NUMBER and its own spelling. After Jansson writes, this is undone.
 * So every string in a tree is valid UTF-8 with no NUL, and no number is ever rounded. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define LOSSLESS_CHARACTER 0xFDD0 /* a noncharacter, which Unicode sets aside for such uses */
#define LOSSLESS_MARK "\xEF\xB7\x90"
#define LOSSLESS_MARK_LENGTH 3
#define LOSSLESS_NUMBER LOSSLESS_MARK "#"

/* A tree takes far more memory than its text, so these bound it before it is built. */
#define JSON_DEPTH_MAX 200
#define JSON_VALUES_MAX 2000000
/* Reading a longer integer takes quadratic time, and Python refuses to. */
#define JSON_DIGITS_MAX 4300

int lossless_escape(struct span text, struct buffer *escaped, struct error *err);
void lossless_unescape(struct span escaped, struct buffer *text);

/* Adds a character to, or takes one from, the content of a string in a tree. */
void lossless_add_character(struct buffer *content, uint32_t character);
uint32_t lossless_next_character(struct span *content);
