/* The body of a response from a model's API. */
#include "harness.h"

#include "agent/dialect.h"

void fuzz(struct span input)
{
    scoped_json response = parsed(input);
    const json_t *complaint = dialect_complaint(response);
    require(!complaint || value_type(complaint) == VALUE_STRING);
    for (const struct dialect *dialect = dialects; dialect->name; dialect++) {
        scoped_json answer = dialect->read(response);
        if (!answer)
            continue;
        require(value_type(json_object_get(answer, "text")) == VALUE_STRING);
        require(json_is_boolean(json_object_get(answer, "cut_off")));
        require_writable(json_object_get(answer, "text"));
    }
}
