"""The command line. Each command declares its arguments, calls one function of the package, and prints the result."""
