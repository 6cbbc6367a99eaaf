PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet
PYTEST := $(BIN)/pytest -q

# These tests do not look at a clock, so their lanes share the cores with each other and with the guest kernel of test-netem.
WITH_TORCH := tests/builtin tests/worker
SIMULATED := tests/analysis tests/measure
FILES := $(addprefix tests/,plan report results importers test_docs.py)
DEPLOY := tests/deploy
HOSTS := tests/hosts
NETEM := tests/agent/test_netem.py
# Longest first, so that the cores finish together.
LANES := test-netem test-with-torch test-hosts test-deploy test-files test-simulated
# Each gets its own cores. A GPU cannot be divided so.
TIMED_LANES := $(shell nvidia-smi -L >/dev/null 2>&1 || [ $$(nproc) -lt 2 ] && echo 0 || echo 2)
TOGETHER := --no-print-directory --output-sync --keep-going --jobs=2

.PHONY: compare tools lint test check $(LANES) test-timed

compare: .venv/installed
	@$(BIN)/harness compare --scenarios native,same-az,cross-az

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy deploy/chart/runner
	$(BIN)/lint-imports

check: BESIDE := lint
test check: .venv/installed-dev
	@$(MAKE) $(TOGETHER) $(LANES) $(BESIDE)
	@$(MAKE) --no-print-directory test-timed

# An idle BLAS thread spins on the other lane's core whenever numpy is imported.
$(LANES): export OPENBLAS_NUM_THREADS := 1

test-netem: .venv/installed-dev
	$(PYTEST) $(NETEM)

test-with-torch: .venv/installed-dev
	$(PYTEST) $(WITH_TORCH)

test-simulated: .venv/installed-dev
	$(PYTEST) $(SIMULATED)

test-files: .venv/installed-dev
	$(PYTEST) $(FILES)

test-hosts: .venv/installed-dev
	$(PYTEST) $(HOSTS)

test-deploy: .venv/installed-dev
	$(PYTEST) $(DEPLOY)

test-timed: .venv/installed-dev
	$(PYTEST) --numprocesses=$(TIMED_LANES) --maxschedchunk=1 \
		$(addprefix --ignore=,$(NETEM) $(WITH_TORCH) $(SIMULATED) $(FILES) $(HOSTS) $(DEPLOY))

# The tests look here first. The kubelet's release has to work with Debian's containerd.
tools: .tools/bin/kubelet
.tools/bin/kubelet:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools" --channel conda-forge \
		kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm etcd actionlint shellcheck

# Without a GPU, torch's CPU build saves gigabytes. uv knows where PyTorch keeps it.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	@if ! nvidia-smi -L >/dev/null 2>&1 && ! $(BIN)/pip show --quiet torch 2>/dev/null; then \
		echo "No GPU found: installing a CPU build of torch"; \
		$(PIP) uv && UV_HTTP_RETRIES=1 $(BIN)/uv pip install --quiet --python $(BIN)/python --torch-backend cpu torch \
		|| echo "No CPU build could be had: installing the default one"; \
	fi
	$(PIP) --editable .
	@touch $@

# rgpu asks for a newer torch than it needs, and torchaudio could replace the one that is installed.
.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	$(PIP) --no-deps 'rgpu==0.1.1' torchaudio
	@touch $@
