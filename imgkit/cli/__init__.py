"""The command line: arguments, printing and exit status. The work is in imgkit.commands."""
