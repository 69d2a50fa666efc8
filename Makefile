PYTHON ?= python3
BIN := .venv/bin
COMPILE := uv pip compile pyproject.toml --quiet --universal --python-version 3.15 --no-header --no-annotate

.PHONY: report test quick lint benchmark reference pins

report: .venv/with-study
	$(BIN)/snakemake --cores all

test: .venv/with-dev
	$(BIN)/pytest --numprocesses auto --dist loadgroup

quick: .venv/with-dev
	$(BIN)/pytest --numprocesses auto -m "not slow"

reference: .venv/with-study
	$(BIN)/python scripts/generate_reference.py > docs/reference.md

lint: .venv/with-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile
	$(BIN)/snakemake --lint
	$(BIN)/lint-imports

benchmark: .venv/with-benchmark
	$(BIN)/python scripts/benchmarks/run.py $(ROWS)

.venv/with-study: envs/requirements.txt pyproject.toml
	@$(PYTHON) scripts/check_prerequisites.py
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --requirement envs/requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	@touch $@

# dev, benchmark or slurm
.venv/with-%: envs/requirements-%.txt .venv/with-study
	$(BIN)/pip install --quiet --requirement $<
	@touch $@

pins:
	$(COMPILE) --upgrade --output-file envs/requirements.txt
	$(COMPILE) --constraint envs/requirements.txt --group dev --output-file envs/requirements-dev.txt
	$(COMPILE) --constraint envs/requirements-dev.txt --group benchmark --output-file envs/requirements-benchmark.txt
	$(COMPILE) --constraint envs/requirements-dev.txt --extra slurm --output-file envs/requirements-slurm.txt
