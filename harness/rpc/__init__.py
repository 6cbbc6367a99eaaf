"""How the harness's processes talk to each other."""
