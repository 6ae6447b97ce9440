/* `tool` by itself, on the host's libc. An image may have another, and gets the guest for it. */
#include "guest/tool/tool.h"

int main(int argc, char **argv)
{
    return tool_run(argc, argv);
}
