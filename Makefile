GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(CURDIR)/.cache/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

# The others are modules of their own, to keep their dependencies out of this one.
MODULES := . internal examples/integrations bench
in_every_module = set -e; for module in $(MODULES); do (cd $$module && $(1)); done

SOAK ?= 2m

.PHONY: test demo generate check api test-cluster soak bench

test:
	$(call in_every_module,go test -race -timeout 30m ./...)
	@go run -C internal ./testdb/missing

demo:
	go generate ./examples/bank
	go run ./examples/bank/demo

generate:
	$(call in_every_module,go generate ./...)

check: $(GOLANGCI_LINT)
	@unformatted=$$(git ls-files '*.go' | grep -v '^testdata/' | xargs gofmt -l); \
		test -z "$$unformatted" || { echo "run gofmt -w on:" $$unformatted; exit 1; }
	$(call in_every_module,go mod tidy -diff && go vet -tags cluster ./... && $(GOLANGCI_LINT) run)

api:
	go test -C internal ./apitest -update

test-cluster:
	go test -C internal -tags cluster -count=1 -timeout 30m -v ./clustertest

soak:
	go run -C internal ./soak -time $(SOAK)

bench:
	cd bench && go run . -chart ../docs/throughput.svg $(BENCH)

$(GOLANGCI_LINT):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
