"""The built-in remote GPU: tensors live in a server, and the client holds handles and shapes."""
