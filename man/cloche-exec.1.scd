cloche-exec(1)

# NAME

cloche-exec - run an installed command in a fresh sandbox

# SYNOPSIS

*cloche exec* [_options_] *--* _COMMAND_ [_ARG_...]

# DESCRIPTION

Runs a command of the host, or of the image, in a sandbox, which is gone afterwards. Standard input
is passed on, unless it is a terminal.

# OPTIONS

; generated flags exec: Options
*--json*
	Print the result as JSON, in place of the output.

*--config* _FILE_
	Read options from a JSON file; flags win.
; end generated

It also takes the SANDBOX OPTIONS and the TOOL OPTIONS of *cloche*(1).

# EXIT STATUS

The program's own; 124 after a timeout; 128 + _n_ after signal _n_; 125 if Cloche itself failed.

# EXAMPLES

```
cloche exec -- ls -l /
cloche exec --workspace . -- make test
```

# SEE ALSO

*cloche*(1), *cloche-run*(1), *cloche-config*(5)
