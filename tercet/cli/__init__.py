"""The commands: one module each, which parses, calls one function of the package, and prints."""
