/* Carries through Jansson, unchanged, the JSON that it would refuse or alter.
 *
 * Before Jansson reads foreign text, each NUL and lone surrogate in a string becomes SHIELD_MARK
 * and four hex digits, and so does SHIELD_MARK itself. Each number that is not a small integer
 * becomes a string: SHIELD_NUMBER and its own spelling. After Jansson writes, this is undone.
 * So every string in a tree is valid UTF-8 with no NUL, and no number is ever rounded. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define SHIELD_CHARACTER 0xFDD0 /* a noncharacter, which Unicode sets aside for such uses */
#define SHIELD_MARK "\xEF\xB7\x90"
#define SHIELD_MARK_LENGTH 3
#define SHIELD_NUMBER SHIELD_MARK "#"

/* A tree takes far more memory than its text, so these bound it before it is built. */
#define JSON_DEPTH_MAX 200
#define JSON_VALUES_MAX 2000000
/* Reading a longer integer takes quadratic time, and Python refuses to. */
#define JSON_DIGITS_MAX 4300

int shield_text(struct span text, struct buffer *shielded, struct error *err);
void shield_remove(struct span shielded, struct buffer *text);

/* Adds a character to, or takes one from, the content of a string in a tree. */
void lossless_add_character(struct buffer *content, uint32_t character);
uint32_t lossless_next_character(struct span *content);
