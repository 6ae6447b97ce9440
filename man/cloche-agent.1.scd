cloche-agent(1)

# NAME

cloche-agent - have a model answer by writing a program

# SYNOPSIS

*cloche agent* [_options_] *--model* _MODEL_ _QUESTION_ | *-*

# DESCRIPTION

Asks a model for a program that answers the question, and runs it in a sandbox, where it may call
the tools of a config file. If the program fails, the model is asked to repair it, and calls that
were done are not done again. It needs libcurl.

# OPTIONS

*--model* _MODEL_
	One of openai:NAME, anthropic:NAME and ollama:NAME, or a plain name with *--base-url*.

*--base-url* _URL_
	The server, if not the provider's own.

*--instructions* _TEXT_
	Text that goes first in the prompt.

*--max-repairs* _COUNT_
	Further turns after a step that failed. Default: 2.

*--max-tokens* _COUNT_
	The longest reply.

*--max-retries* _COUNT_
	Further requests to a server that is busy. Default: 3.

*--model-timeout* _TIME_
	For one turn, with its retries. Default: 10m.

*--json*
	Print the answer and its steps as JSON.

*--progress*
	Show the steps even if not at a terminal.

*--config* _FILE_
	Read options from a JSON file: see *cloche-config*(5). A flag replaces the file's value,
	or adds to its list or map.

It also takes the SANDBOX OPTIONS and the TOOL OPTIONS of *cloche*(1).

# ENVIRONMENT

*OPENAI_API_KEY*, *ANTHROPIC_API_KEY*
	The provider's key.

# EXIT STATUS

0 with an answer; 1 without; 128 + _n_ after signal _n_; 125 if Cloche itself failed, or the model
could not be asked.

# EXAMPLES

```
cloche agent --model openai:gpt-5-mini --config billing.json \\
    'What is overdue?'
```

# SEE ALSO

*cloche*(1), *cloche-config*(5)
