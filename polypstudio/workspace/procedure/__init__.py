"""Moving through the files of a procedure, and on to the next procedure."""
