/* Running one of pyenv's shims takes many times longer than starting a sandbox does. */
#pragma once

/* The program that `shim` stands for, for free(), where one version is plainly named. Else NULL. */
char *pyenv_resolve(const char *shim);
