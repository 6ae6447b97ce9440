/* The tools that Cloche offers to an MCP client. */
#pragma once

#include "front/mcp/tool_call.h"

/* Each is in the file that does its work. */
extern const struct mcp_tool run_code_tool, run_shell_tool;
extern const struct mcp_tool read_file_tool, write_file_tool, list_files_tool;
extern const struct mcp_tool install_packages_tool, search_tools_tool;

const struct mcp_tool *tool_table_find(const json_t *name, struct error *err);
int tool_table_check(const struct mcp_tool *tool, const json_t *args, struct error *err);
/* As tools/list gives them, with what the service's settings let a program do. */
json_t *tool_table_list(const struct mcp_session *session);
