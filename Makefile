GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(CURDIR)/.cache/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

# The others are modules of their own, to keep their dependencies out of this one.
MODULES := . internal examples/integrations bench
in_every_module = set -e; for module in $(MODULES); do (cd $$module && $(1)); done

# go vet is left to make check. Many tests mostly wait, so more run at once than there are cores.
# Most of a first run is compiling, which is a fifth quicker with less garbage collection.
TEST := -vet=off -parallel 8 -timeout 30m -toolexec 'env GOGC=400'

# SQLite's translated C code keeps its data outside Go's heap, where the race detector sees
# nothing. Instrumenting it would only make it several times slower.
RACE := -race -gcflags=modernc.org/sqlite/lib=-race=false

# By default each program that has the race detector sleeps for a second before it exits.
export GORACE ?= atexit_sleep_ms=0

# Packages that the race detector would only slow down. None of them links a database driver or
# gRPC, so those are compiled once. Every package that is not listed here runs with the detector.
SEQUENTIAL := ./cmd/... ./generator/... ./runtime/internal/durablesim
SEQUENTIAL_INTERNAL := ./apitest ./goldentest ./simulation
LONG_INTERNAL := ./browsertest ./fleettest ./installtest ./openapitest ./soak ./typescripttest ./valuetest

# $(call all_but,MODULE,PATTERNS) lists the other packages of a module.
all_but = $(filter-out $(shell go list -C $(1) $(2)),$(shell go list -C $(1) ./...))

# This runs a command in internal/. It has -race so as to share its compiled drivers with the tests.
WITH_SERVERS := go run -C internal -race ./testdb/withservers

SOAK ?= 2m

.PHONY: test test-long long-on-servers test-jsonv2 test-cluster demo generate check api soak bench

# Go's test cache does not notice changes to files outside a module, such as the manual. Hence -count=1.
test:
	go test $(TEST) $(SEQUENTIAL)
	go test -C internal $(TEST) $(SEQUENTIAL_INTERNAL)
	go test -C internal $(TEST) -count=1 ./doctest
	@echo go test -race: the other packages
	@go test $(RACE) $(TEST) $(call all_but,.,$(SEQUENTIAL))
	@$(WITH_SERVERS) go test $(RACE) $(TEST) $(call all_but,internal,./doctest $(SEQUENTIAL_INTERNAL) $(LONG_INTERNAL))

# The generator and the simulations do start goroutines, so they meet the race detector here.
test-long: test-jsonv2
	go test $(RACE) $(TEST) ./generator
	go test -C internal $(RACE) $(TEST) ./simulation
	go test $(RACE) $(TEST) ./runtime/internal/durablesim -run 'Promises|Repeats' -histories 1500
	go test $(TEST) ./runtime/internal/schedule -run PromisesHold -histories 500
	go test $(TEST) ./examples/checkout -run SurvivesACrash
	go test $(TEST) ./examples/checkout/payouts -run LargeBatch -payouts 5000
	$(WITH_SERVERS) $(MAKE) --no-print-directory -C "$(CURDIR)" long-on-servers

# examples/integrations requires the newest go-redis, so the Redis tests run there once more.
long-on-servers:
	go test -C internal $(RACE) $(TEST) -count=1 $(LONG_INTERNAL)
	go test -C examples/integrations $(RACE) $(TEST) -count=1 ./...
	go test -C examples/integrations $(RACE) $(TEST) -run Redis github.com/idemgen/idemgen/internal/storetests
	go test -C bench $(TEST) ./...

# Stored fingerprints and replies must not depend on which encoding/json a program is built with.
test-jsonv2:
	GOEXPERIMENT=jsonv2 go test $(TEST) ./runtime/idem ./runtime/idemhttp ./runtime/durable $(filter-out %/durablesim,$(shell go list ./runtime/internal/...))

test-cluster:
	go test -C internal -tags cluster -count=1 -timeout 30m -v ./clustertest

demo:
	go generate ./examples/bank ./examples/checkout/...
	go run ./examples/bank/demo
	@echo
	go run ./examples/checkout/demo

generate:
	$(call in_every_module,go generate ./...)

check: $(GOLANGCI_LINT)
	@unformatted=$$(git ls-files '*.go' | grep -v '^testdata/' | xargs gofmt -l); \
		test -z "$$unformatted" || { echo "run gofmt -w on:" $$unformatted; exit 1; }
	$(call in_every_module,go mod tidy -diff && go vet -tags cluster ./... && $(GOLANGCI_LINT) run)

api:
	go test -C internal ./apitest -update

soak:
	go run -C internal ./soak -time $(SOAK)

bench:
	cd bench && go run . -chart ../docs/throughput.svg $(BENCH)

$(GOLANGCI_LINT):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
