# Each target first installs what it lacks: see scripts/with.
PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)

.PHONY: all test lint fuzz demo zeolites bench install docs deb tarball clean
.NOTPARALLEL:

all:
	@scripts/with build -- scripts/build build snug

test:
	@scripts/with build test lint demo zeolites -- python3 scripts/check.py

lint:
	@scripts/with build test lint -- python3 scripts/check.py lint

fuzz:
	@scripts/with build test -- python3 scripts/check.py fuzz --fuzz-seconds $(or $(SECONDS_EACH),60)

demo: all
	@scripts/with demo -- examples/demo/run

zeolites: all
	@scripts/with zeolites -- examples/zeolites/run

bench: all
	@scripts/with demo bench -- bench/run

install:
	@scripts/with build -- scripts/build build all
	@scripts/with build -- cmake --install build --prefix "$(PREFIX)"

docs:
	@scripts/with build -- scripts/build build docs

deb:
	@scripts/with build deb -- scripts/build build package

tarball:
	@scripts/with build -- packaging/tarball

clean:
	rm -rf build build-sanitize build-release
