"""`run --watch`: running again at each save, and showing what that changed."""
