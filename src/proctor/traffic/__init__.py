"""An agent's requests to models, read as they pass: in the HTTP clients of a worker, or in a proxy for a program."""
