"""An agent on another machine, over SSH. paramiko carries the connection, and OpenSSH reads the user's files."""
