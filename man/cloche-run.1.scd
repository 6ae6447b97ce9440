cloche-run(1)

# NAME

cloche-run - run a program in a fresh sandbox

# SYNOPSIS

*cloche run* [_options_] _FILE_ | *-c* _CODE_ | *-* [*--* _ARG_...]

# DESCRIPTION

Runs a program in a sandbox, which is gone afterwards. With *-*, the program is read from standard
input. Otherwise standard input is passed on, unless it is a terminal. Output is streamed, and notes
on what was refused go to standard error. With *--reply*, nothing runs if the reply ends within a
block of code.

# OPTIONS

; generated flags run: Options
*-c* _CODE_
	Run this code, in place of a file.

*--language* _NAME_
	Use python, bash, sh, javascript or c. Default: by #! or file ending.

*--reply*
	Read the input as a model's reply, and run the code in it.

*--json*
	Print the result as JSON, in place of the output.

*--config* _FILE_
	Read options from a JSON file; flags win.
; end generated

It also takes the SANDBOX OPTIONS and the TOOL OPTIONS of *cloche*(1).

Ctrl-Z stops the program together with the command. That time counts against no timeout.

# EXIT STATUS

The program's own; 124 after a timeout; 128 + _n_ after signal _n_; 125 if Cloche itself failed.

# EXAMPLES

```
cloche run -c 'print(6 * 7)'
cloche run --timeout 10s --mount data:/data report.py
```

# SEE ALSO

*cloche*(1), *cloche-exec*(1), *cloche-config*(5)
