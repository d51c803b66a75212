GO ?= go
LINTER := bin/tools/golangci-lint
LINTER_VERSION := v2.15.0

.PHONY: run cluster build test soak lint bench bench-scale bench-layers profile dist clean

# Serves on 127.0.0.1:4770 with the data in ./portd-data. ARGS adds flags.
run: build
	bin/portd serve $(ARGS)

# Serves as three members, on ports 4770, 4772 and 4774, with the data in ./portd-cluster.
cluster: build
	@scripts/cluster.sh $(ARGS)

build:
	$(GO) build -o bin/portd ./cmd/portd

# RACE=1 turns on the race detector, which needs a C compiler. The tests start
# the binary, which Go's test cache cannot see, hence -count=1. With its profile,
# every package would be compiled twice. make lint runs the whole of go vet.
TEST_FLAGS = -pgo=off $(if $(RACE),-race)
test:
	$(GO) build $(TEST_FLAGS) -ldflags=-w -o bin/test/portd ./cmd/portd
	PORTDTEST_BINARY="$(CURDIR)/bin/test/portd" $(GO) test $(TEST_FLAGS) -count=1 -vet=off -timeout 20m ./...
	PORTDTEST_BINARY="$(CURDIR)/bin/test/portd" $(GO) test -C e2e $(TEST_FLAGS) -count=1 -vet=off -timeout 20m ./...

# Runs the fault test for 15 minutes, and prints its totals of faults and requests.
soak: build
	PORTDTEST_BINARY="$(CURDIR)/bin/portd" $(GO) test -C e2e -count=1 -timeout 40m -v -run '^Test(Faults|Upgrade|Restore)$$' ./faults -args -duration 15m $(ARGS)

lint: $(LINTER)-$(LINTER_VERSION)
	$(GO) vet -pgo=off ./...
	GOFLAGS="$(GOFLAGS) -pgo=off" $< run
	cd e2e && $(GO) vet ./... && ../$< run
	cd bench/compare && $(GO) vet ./... && ../../$< run

$(LINTER)-$(LINTER_VERSION):
	GOBIN=$(abspath $(dir $@)) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
	mv $(LINTER) $@

# Compares portd with its peers, and prints its targets. ARGS adds flags.
bench: build
	cd bench/compare && $(GO) run . -portd ../../bin/portd $(ARGS)

# Prints the other targets: those of large fleets, and at a million leases. Then it churns for five minutes.
bench-scale: build
	cd bench/compare && $(GO) run . -portd ../../bin/portd -parts fleet,scale,churn $(ARGS)

# Measures each layer and feature by itself.
IN_ROUNDS := Access|Balancer|Claims
bench-layers: export PORTDTEST_BINARY = $(CURDIR)/bin/portd
bench-layers: build
	$(GO) test -run '^$$' -bench . -skip '$(IN_ROUNDS)' ./bench
	$(GO) test -run '^$$' -bench '$(IN_ROUNDS)' -benchtime 5x ./bench

# Renews the profile that the compiler optimizes portd by.
profile:
	GO="$(GO)" scripts/profile.sh

# Builds static binaries, Debian packages and their checksums.
DIST ?= dist
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist:
	GO="$(GO)" DIST="$(DIST)" scripts/dist.sh $(TARGETS)

clean:
	rm -rf bin dist
