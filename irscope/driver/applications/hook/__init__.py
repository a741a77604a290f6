"""The files that are copied into a journal's folder, to run within the recorded program.

That program's Python may be older than ours and lack irscope, so they use only the standard
library, and leave the program's behaviour as it is.
"""
