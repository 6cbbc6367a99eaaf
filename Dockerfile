ARG BASE=python:3.15-slim

FROM ${BASE} AS build
# LoadGen has no wheel for this Python.
RUN apt-get update && apt-get install --yes --no-install-recommends g++
# torch's wheel brings CUDA with it. Pin a release that the nodes' driver supports.
ARG TORCH="torch>=2.11"
ARG EXTRAS=diffusion,kubernetes,loadgen,serving
ENV PATH=/opt/harness/bin:$PATH PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/harness && pip install "$TORCH"
WORKDIR /source
COPY pyproject.toml README.md ./
COPY harness harness
COPY scenarios scenarios
RUN pip install "$TORCH" ".[$EXTRAS]"

FROM ${BASE}
# Triton, which some of torch's own operators use, compiles its launchers at run time. The SSH client reads ~/.ssh.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --home-dir /tmp harness \
    && install --directory --owner harness /results
COPY --from=build /opt/harness /opt/harness
ENV PATH=/opt/harness/bin:$PATH
# With these, the image also runs as a user that it does not know: torch asks for the user's name, and keeps caches.
ENV HOME=/tmp USER=harness
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 1000:1000
WORKDIR /results
# Stopping the container is Ctrl-C: the table is printed, and the run can be resumed.
STOPSIGNAL SIGINT
ENTRYPOINT ["harness"]
