/* `tool NAME 'JSON'`: how a program in any language calls a tool. It is copied into every sandbox,
 * so it is kept small, and shares no code with the rest. */
#pragma once

int tool_run(int argc, char **argv);
