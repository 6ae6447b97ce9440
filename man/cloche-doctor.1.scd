cloche-doctor(1)

# NAME

cloche-doctor - say what this host can do

# SYNOPSIS

*cloche doctor* [_options_]

# DESCRIPTION

Starts a sandbox on each back end, and gives the smallest fix for what fails.

# OPTIONS

; generated flags doctor: Options
*--json*
	Print the findings as JSON.

*--forked*
	Start each probe from a fork of a template.

*--config* _FILE_
	Read options from a JSON file; flags win.

*--dockerfile*
	Only print the default image's Dockerfile.
; end generated

It also takes the SANDBOX OPTIONS of *cloche*(1).

# EXIT STATUS

0 if the back end that the options choose works, and 1 if it does not.

# EXAMPLES

```
cloche doctor --dockerfile | docker build --tag cloche-sandbox -
```

# SEE ALSO

*cloche*(1), *cloche-verify*(1)
