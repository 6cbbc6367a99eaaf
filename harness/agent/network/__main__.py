from harness.agent.network.messages import LinkRequest
from harness.agent.network.owner import LinkOwner
from harness.serving import serve_parent

if __name__ == "__main__":
    serve_parent(LinkRequest, LinkOwner().handle)
