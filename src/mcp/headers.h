/* The HTTP headers that repeat a request's method, its tool, and the arguments that the tool's
 * schema marks with "x-mcp-header". */
#pragma once

#include "json/value.h"

bool header_is_name(const char *name);
/* Fails for a mark that the protocol forbids. Such a tool must not be used over HTTP. */
int headers_check_marks(const json_t *schema, struct error *err);
/* `schema` has passed that check, or is NULL. */
void headers_add_mirrors(const json_t *request, const json_t *schema, struct strings *headers);
/* Whether they stand for the same text. Either may be in base64. */
bool header_values_match(const char *one, const char *other);
