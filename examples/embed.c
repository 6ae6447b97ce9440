/* Gives a sandboxed program one of this process's functions.
 *
 *     cc examples/embed.c $(pkg-config --cflags --libs cloche) -o embed && ./embed
 */
#include <cloche.h>
#include <stdio.h>

static const char TAKE_TICKET[] = "{\"name\": \"take_ticket\","
                                  " \"description\": \"Return the next number in the queue.\"}";

static const char PROGRAM[] = "tickets = []\n"
                              "try:\n"
                              "    while True:\n"
                              "        tickets.append(take_ticket())\n"
                              "except BudgetExceeded:\n"
                              "    print('no more for me')\n"
                              "tickets\n";

static void take_ticket(struct cloche_call *call, const char *args, void *context)
{
    int *next = context;
    char json[16];
    (void)args;
    snprintf(json, sizeof json, "%d", (*next)++);
    cloche_return(call, json);
}

int main(void)
{
    int next = 41;
    struct cloche_error error;
    struct cloche_result *result = NULL;
    struct cloche_sandbox *sandbox = cloche_open("{\"memory_limit\": \"256M\"}", &error);
    if (sandbox && cloche_add_tool(sandbox, TAKE_TICKET, take_ticket, &next, &error) == 0 &&
        cloche_set_gate(sandbox, "{\"budget\": {\"calls\": 3}}", &error) == 0)
        result = cloche_run(sandbox, "python", PROGRAM, NULL, &error);
    cloche_close(sandbox);
    if (!result) {
        fprintf(stderr, "embed: %s\n", error.message);
        return 1;
    }
    printf("%sstatus: %s\nvalue: %s\n", result->out.data, result->status, result->value);
    cloche_result_free(result);
    return 0;
}
