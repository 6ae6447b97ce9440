cloche(1)

# NAME

cloche - run untrusted code sealed off from the host

# SYNOPSIS

*cloche* _COMMAND_ [_options_]

*cloche* *--help* | *--version*

# DESCRIPTION

Cloche runs a program in a sandbox that has its own namespaces, a read-only root, no capabilities,
an allow-list of system calls, no network, and limits on memory, CPU, processes, disk, output and
time. The program can call tools on the host, each through a gate of rules, budgets and approval.

Cloche needs no daemon and no root. If a layer cannot be applied, nothing runs, and the error gives
the fix.

# COMMANDS

*cloche-run*(1)
	Run a program in a sandbox.

*cloche-exec*(1)
	Run an installed command in a sandbox.

*cloche-agent*(1)
	Have a model answer a question by writing a program.

*cloche-mcp*(1)
	Be an MCP server on standard input and output.

*cloche-serve*(1)
	Offer sandboxes over HTTP, with a page for approvals.

*cloche-ps*(1)
	List the sandboxes of a running server.

*cloche-logs*(1)
	Show the log of a running server.

*cloche-doctor*(1)
	Say what this host can do, and the fix for what it cannot.

*cloche-verify*(1)
	Try each boundary from inside a real sandbox.

*cloche-audit*(1)
	Verify or show an audit log.

*cloche-rpc*(1)
	Be the engine of an SDK.

Each takes *--help*.

# SANDBOX OPTIONS

Every command that starts a sandbox takes these. A _TIME_ is in seconds, or has a unit: 30, 90s,
2m. A _SIZE_ is in bytes, or has a prefix, which is a power of 1024: 512m, 1.5GiB.

## Limits

*--timeout* _TIME_
	Stop the run after this long. Queueing and approvals do not count. Default: 60.

*--cpu-timeout* _TIME_
	Stop the run after this much CPU time.

*--memory-limit* _SIZE_
	Memory, with the sandbox's own files. Default: 1G.

*--disk-limit* _SIZE_
	The sandbox's own files. It does not cap a host folder. Default: half the memory.

*--cpu-limit* _CORES_
	Cores, or a fraction of one. Default: 1.

*--pids-limit* _COUNT_
	Processes and threads. Default: 256.

*--output-limit* _SIZE_
	What the result keeps of each stream: its head and its tail. Default: 1M.

*--strict*
	Refuse to run unless a cgroup enforces the limits on memory, CPU and processes.

## Files and variables

*--workspace* _DIR[:ro]_
	Use a host folder as /workspace, the working folder, in place of a private one.

*--mount* _HOST:GUEST[:rw]_
	Show a host folder or file, read-only unless :rw is given. Repeatable.

*--env* _NAME=VALUE_
	Set a variable for the program. None of the host's pass. Repeatable.

*--label* _NAME=VALUE_
	A label for approvers and the logs. Repeatable.

*--log-file* _FILE_
	Keep what ran and what it printed, as JSON Lines.

## Interpreters and packages

*--python* _PATH_
	The interpreter, whose packages the program can import. Default: python3 on PATH.

*--node* _PATH_
	The interpreter for JavaScript. Default: node on PATH.

*--preload* _MODULE_
	Import this before a Python program comes. Repeatable.

*--templates* _true|false_
	Whether to fork interpreters from a ready one. Default: true.

*--packages-dir* _DIR_
	A folder of packages that were installed for later sandboxes.

*--allow-package* _GLOB_
	What a model or an MCP client may install. Repeatable.

## Back ends

*--backend* _NAME_
	One of native, docker and gvisor. Default: native; docker for an image.

*--image* _NAME_
	A container image, in place of the host's software.

*--rootfs* _DIR_
	An unpacked image, in place of the host's software.

## The network

*--network* _MODE_
	One of none; restricted, which *--allow-host* and *--gateway* imply; and full, for any
	public host. Default: none.

*--allow-host* _NAME[:PORT]_
	Let the program reach a host, or with \*.NAME all beneath it: on ports 80 and 443, or on
	_PORT_ alone. Repeatable.

*--extra-host* _NAME=IP_
	Give a name an address, which may be private. It does not allow the name. Repeatable.

*--gateway* _NAME=URL|JSON_
	Serve http://NAME/ from a URL, adding headers that the program cannot read. The keys of
	the JSON are in *cloche-config*(5). Repeatable.

*--connection-limit* _COUNT_
	Connections open at once. Default: 128.

*--host-env* _NAME=VALUE_
	Read proxies, certificates and secrets from these variables alone. Repeatable.

# TOOL OPTIONS

These govern the tools of a config file. Deny beats ask, and ask beats allow.

*--allow* _GLOB_
	Call these tools without asking. Repeatable.

*--ask* _GLOB_
	Ask first: at the terminal, if no approver is set. Repeatable.

*--deny* _GLOB_
	Never call these tools. Repeatable.

*--audit* _FILE_
	Record the run and its calls in this log: see *cloche-audit*(1).

# EXIT STATUS

125 if Cloche itself failed. Each command's page has its other codes.

# SEE ALSO

*cloche-config*(5)
