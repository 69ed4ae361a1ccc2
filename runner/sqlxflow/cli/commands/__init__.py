"""The commands, by task. Each reads its flags, asks control/, and hands the answer to a view.

A command imports its work only when it is called, which keeps `--help` quick.
"""
