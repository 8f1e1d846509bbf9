PYTHON ?= python3.14
VENV ?= .venv
BIN := $(VENV)/bin
LOCK := requirements.lock
INSTALL := $(BIN)/python -m pip install --quiet --constraint $(LOCK)
# The build backend is the pinned maturin in the virtual environment.
INSTALL_PROJECT := PATH="$(abspath $(BIN)):$$PATH" $(INSTALL) --no-build-isolation
SOURCES := $(shell find src -name '*.rs') Cargo.toml Cargo.lock .cargo/config.toml pyproject.toml
# These have no build for some platforms or Python versions. The suites skip a missing peer.
PEERS := poselib pysuperansac faiss-cpu kornia-rs open3d-cpu pyhesaff

.PHONY: demo test lint bench wheel lock

demo: $(VENV)/.extra-demo $(VENV)/.extension
	$(BIN)/fastransac demo

test: $(VENV)/.extra-test $(VENV)/.extension
	cargo test --locked
	$(BIN)/pytest -q

lint: $(VENV)/.extra-test $(VENV)/.extra-lint
	cargo fmt --check
	PYO3_PYTHON=$(abspath $(BIN)/python) cargo clippy --locked --all-targets --features python -- -D warnings
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy

# For example: make bench ARGS="estimators --data DIR"
bench: $(VENV)/.extra-test $(VENV)/.peers $(VENV)/.extension
	$(BIN)/python -m benches $(ARGS)

wheel: $(VENV)/.tools
	$(BIN)/maturin build --release --locked --out dist

# Pins the latest release of every Python dependency.
lock: $(VENV)/.tools
	$(BIN)/python -m pip install --quiet --upgrade uv
	$(BIN)/uv pip compile --quiet --universal --upgrade --no-annotate pyproject.toml --all-extras \
		--group build --custom-compile-command "make lock" --output-file $(LOCK)

$(VENV)/.tools: $(LOCK)
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --upgrade --group build
	touch $@

# Installs the dependencies of one extra, without building the extension.
$(VENV)/.extra-%: $(VENV)/.tools pyproject.toml
	$(INSTALL_PROJECT) --only-deps ".[$*]"
	touch $@

$(VENV)/.peers: $(VENV)/.tools
	$(INSTALL) scikit-learn
	for peer in $(PEERS); do \
		$(INSTALL) --only-binary $$peer $$peer || echo "Skipping the peer $$peer, which cannot be installed."; \
	done
	touch $@

# Builds the extension and installs the package in editable mode.
$(VENV)/.extension: $(SOURCES) $(VENV)/.tools
	$(INSTALL_PROJECT) --config-settings maturin.build-args=--locked --editable .
	touch $@
