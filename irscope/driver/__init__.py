"""From a file and options to a running module: either compiler, devices and isolation."""
