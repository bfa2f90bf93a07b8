"""Converts promptfoo's tests to cases, from a config, a file of tests, or a sheet with `__expected` columns.

`finding` finds the tests, `variables` fills their variables, `prompts` tells which of those are the input, `assertions`
makes the checks, and `converting` puts them together. The rules are those of promptfoo 0.126.
"""
