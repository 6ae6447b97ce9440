cloche-mcp(1)

# NAME

cloche-mcp - be an MCP server on standard input and output

# SYNOPSIS

*cloche mcp* [_options_]

# DESCRIPTION

Gives an MCP client's model a sandbox that stays open, with tools that run code, read and write its files,
and install the packages that *--allow-package* names. Its programs can call the tools and the MCP
servers of a config file. A call that needs approval is put to the client's user.

The client can change no limit. Here *--timeout* is 50 unless it is set, since many clients give up
after 60 seconds. Every sandbox ends when the client closes the server's input.

# OPTIONS

; generated flags mcp: Options
*--config* _FILE_
	Read options from a JSON file; flags win.
; end generated

It also takes the SANDBOX OPTIONS and the TOOL OPTIONS of *cloche*(1).

# EXAMPLES

In a client's config:

```
{"mcpServers": {"cloche": {"command": "cloche", "args": ["mcp"]}}}
```

# SEE ALSO

*cloche*(1), *cloche-serve*(1), *cloche-config*(5)
