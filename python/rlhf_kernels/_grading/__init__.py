"""Finding a response's final answer, and comparing it with a reference."""
