GO ?= go
LINTER := bin/tools/golangci-lint
LINTER_VERSION := v2.15.0

.PHONY: run cluster build test test-arm64 soak lint bench bench-scale bench-layers profile proto dist clean

# Serves on 127.0.0.1:4770 with the data in ./portd-data. ARGS adds flags.
run: build
	bin/portd serve $(ARGS)

# Serves as three members, on ports 4770, 4772 and 4774, with the data in ./portd-cluster.
cluster: build
	@scripts/cluster.sh $(ARGS)

build:
	$(GO) build -o bin/portd ./cmd/portd

# With its profile, every package would be compiled twice. With -trimpath, the
# build cache also serves a clone in another directory.
test lint: export GOFLAGS := $(shell $(GO) env GOFLAGS) -pgo=off -trimpath
IN_WORKSPACE = GOWORK="$(CURDIR)/e2e/tests.work"

# RACE=1 turns on the race detector, which needs a C compiler.
RACE_FLAG = $(if $(RACE),-race)
# JOBS packages run at once. That is more than the cores, as many tests wait for timers and elections.
JOBS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
# Packages start in this order. The slow ones come first, so that none of them runs alone at the end.
SLOW := week networks fleetagent agones . clustering commands install balancers sets agents formats
# The fault test has the machine to itself. It goes on until it has seen each kind of event, which beside others takes many times as long.
ifndef PACKAGES
ALONE := ./e2e/faults
PACKAGES = $(addprefix ./e2e/,$(SLOW)) $(filter-out %/e2e/faults,$(shell $(IN_WORKSPACE) $(GO) list ./e2e/... ./...))
endif
TEST = PORTDTEST_BINARY="$(CURDIR)/bin/test/portd" $(IN_WORKSPACE) $(GO) test $(RACE_FLAG) -p $(JOBS) -count=1 -vet=off -timeout 20m -exec 'env GOWORK=off'

# The tests start the binary, which Go's test cache cannot see, hence -count=1.
# Some build other checkouts, which are outside the workspace. make lint runs the whole of go vet.
test:
	$(GO) build $(RACE_FLAG) -ldflags=-w -o bin/test/portd ./cmd/portd
	$(if $(ALONE),$(TEST) $(ALONE))
	$(TEST) $(PACKAGES)

# Runs the arm64 binary of make dist under qemu-aarch64, from Debian's qemu-user: its grants, their durability, and a cluster.
test-arm64:
	CGO_ENABLED=0 GOOS=linux GOARCH=arm64 $(GO) build -trimpath -ldflags=-s -o bin/arm64/portd-linux-arm64 ./cmd/portd
	printf '#!/bin/sh\nexec qemu-aarch64 "$$0-linux-arm64" "$$@"\n' >bin/arm64/portd && chmod +x bin/arm64/portd
	bin/arm64/portd version
	PORTDTEST_BINARY="$(CURDIR)/bin/arm64/portd" $(GO) test -C e2e -count=1 -p 1 -v -run '^Test($(subst $() ,|,$(ON_ARM64)))$$' . ./clustering ./sets
ON_ARM64 := RangeGivesEachPortOnce PickRule ConflictRule FreeIsFencedBySerial BatchOpsSucceedOrFailSingly KillsUnderLoadLoseNothing \
	FoundersFormOneClusterAndAnyTakesAnyRequest RollingRestartFailsNoRequest BackupTakenUnderLoadRestoresWhole CopiesOfAClaimGetOneServer

# Runs the fault test for 15 minutes, and prints its totals of faults and requests.
soak: build
	PORTDTEST_BINARY="$(CURDIR)/bin/portd" $(GO) test -C e2e -count=1 -timeout 40m -v -run '^Test(Faults|Upgrade|Restore)$$' ./faults -args -duration 15m $(ARGS)

lint: $(LINTER)-$(LINTER_VERSION)
	$(IN_WORKSPACE) $(GO) vet ./... ./e2e/...
	$(IN_WORKSPACE) $< run ./... ./e2e/...
	cd bench/compare && $(GO) vet ./... && ../../$< run

$(LINTER)-$(LINTER_VERSION):
	GOBIN=$(abspath $(dir $@)) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
	mv $(LINTER) $@

# Compares portd with its peers, and prints its targets. ARGS adds flags.
bench: build
	cd bench/compare && $(GO) run . -portd ../../bin/portd $(ARGS)

# Prints the other targets: those of the history, of large fleets, of memory, and at ten million leases. Then it churns for five minutes.
bench-scale: build
	cd bench/compare && $(GO) run . -portd ../../bin/portd -parts history,fleet,memory,scale,churn $(ARGS)

# Measures each layer and feature by itself.
IN_ROUNDS := Access|Balancer|Claims
bench-layers: export PORTDTEST_BINARY = $(CURDIR)/bin/portd
bench-layers: build
	$(GO) test -run '^$$' -bench . -skip '$(IN_ROUNDS)' ./bench
	$(GO) test -run '^$$' -bench '$(IN_ROUNDS)' -benchtime 5x ./bench

# Renews the profile that the compiler optimizes portd by.
profile:
	GO="$(GO)" scripts/profile.sh

# Generates the Go code of Agones's messages. It needs protoc, from Debian's protobuf-compiler and libprotobuf-dev.
proto:
	$(GO) build -o bin/tools/protoc-gen-go google.golang.org/protobuf/cmd/protoc-gen-go
	cd internal/agones && protoc --plugin=../../bin/tools/protoc-gen-go --go_out=paths=source_relative:. *.proto

# Builds static binaries, Debian packages and their checksums.
DIST ?= dist
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist:
	GO="$(GO)" DIST="$(DIST)" scripts/dist.sh $(TARGETS)

clean:
	rm -rf bin dist
